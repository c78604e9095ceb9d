"""Decode the requests and replies of the Chat Completions, Responses and Messages APIs.

Messages keep the API's own structure, since that is exactly what the model was told.
"""

from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple

from afterlog.formats.genai.messages import parse_if_json
from afterlog.formats.usage import Bill, anthropic, openai
from afterlog.integrations.replies import Json, PartialObject, Reply, error_text

# Only these are kept: other fields, such as `mcp_servers` or a proxy's own, can hold credentials.
_PARAMETERS = frozenset(
    """model temperature top_p top_k max_tokens max_completion_tokens max_output_tokens n seed stop
    stop_sequences frequency_penalty presence_penalty reasoning reasoning_effort thinking verbosity
    tool_choice parallel_tool_calls response_format text output_config output_format service_tier
    speed stream previous_response_id conversation prompt truncation background""".split()  # noqa: SIM905
)
_TOOL_CREDENTIALS = ("headers", "authorization")


class ChatReply(Reply):
    """A reply from OpenAI's Chat Completions API."""

    def __init__(self) -> None:
        super().__init__()
        self._messages: defaultdict[int, PartialObject] = defaultdict(PartialObject)
        self._calls: defaultdict[int, dict[object, tuple[Json, PartialObject]]] = defaultdict(dict)

    def read_body(self, body: Json) -> None:
        self.read_common_fields(body)
        for index, choice in enumerate(body["choices"]):
            self._messages[index] = PartialObject({**choice["message"]})
            self.finish_reason = choice.get("finish_reason")

    def read_event(self, event: Json) -> None:
        self.read_common_fields(event)
        if "x_groq" in event:
            self.read_counts(event["x_groq"])
        for choice in event.get("choices") or ():
            index, delta = choice.get("index", 0), choice.get("delta") or {}
            for key, piece in delta.items():
                if piece and key != "role":
                    self.has_output = True
                    self._messages[index].add(key, piece)
            for piece in delta.get("tool_calls") or ():
                call_key = piece.get("index", piece.get("id"))
                call, function = self._calls[index].setdefault(call_key, ({}, PartialObject()))
                call |= {key: piece[key] for key in ("id", "type") if piece.get(key)}
                for key, text in (piece.get("function") or {}).items():
                    function.add(key, text)
            if reason := choice.get("finish_reason"):
                self.finish_reason, self.complete = reason, True
                self.read_counts(choice)  # where Moonshot puts them

    def output(self) -> Any:
        messages = []
        for index, partial in self._messages.items():
            message = {"role": "assistant", "content": None}
            message |= {key: value for key, value in partial.value().items() if value}
            calls = [call | {"function": f.value()} for call, f in self._calls[index].values()]
            messages.append(message | {"tool_calls": calls} if calls else message)
        is_only_text = len(messages) == 1 and messages[0].keys() == {"role", "content"}
        return messages[0]["content"] if is_only_text else messages

    def bill(self) -> Bill:
        reply = {"usage": self.counts, "model": self.model}
        return openai.read_usage(reply, partial=not self.complete)


class ResponsesReply(Reply):
    """A reply from OpenAI's Responses API."""

    def __init__(self) -> None:
        super().__init__()
        self._items: dict[int, PartialObject] = {}

    def read_body(self, body: Json) -> None:
        self.read_common_fields(body)
        if body.get("output"):
            self._items = {
                index: PartialObject({**item}) for index, item in enumerate(body["output"])
            }
        if body.get("status") not in ("queued", "in_progress"):
            cut_off_reason = (body.get("incomplete_details") or {}).get("reason")
            self.finish_reason, self.complete = cut_off_reason or body.get("status"), True

    def read_event(self, event: Json) -> None:
        kind = event.get("type", "")
        if kind == "error" or event.get("error"):
            self.error = error_text(event.get("error") or event)
        elif kind in ("response.completed", "response.incomplete", "response.failed"):
            self.read_body(event["response"])
        elif "response" in event:
            self.read_common_fields(event["response"])
        elif kind.startswith("response.output_item."):
            self._items[event["output_index"]] = PartialObject({**event["item"]})
        elif kind.endswith(".delta") and "audio" not in kind:
            self.has_output = True
            item = self._items.setdefault(event["output_index"], PartialObject({"type": "message"}))
            item.add("arguments" if "arguments" in kind else "text", event["delta"])

    def output(self) -> Any:
        parts = []
        for item in (partial.value() for partial in self._items.values()):
            if item.get("type") != "message":
                parts.append(item)
            elif "text" in item:
                parts.append({"type": "output_text", "text": item["text"]})
            else:
                parts += item.get("content") or ()
        return _text_or_message(parts)

    def bill(self) -> Bill:
        reply = {"usage": self.counts, "output": [item.fields for item in self._items.values()]}
        return openai.read_usage(reply, partial=not self.complete)


class MessagesReply(Reply):
    """A reply from Anthropic's Messages API."""

    def __init__(self) -> None:
        super().__init__()
        self._blocks: defaultdict[int, PartialObject] = defaultdict(PartialObject)

    def read_body(self, body: Json) -> None:
        self.read_common_fields(body)
        self._blocks.update(
            enumerate(PartialObject({**block}) for block in body.get("content") or ())
        )
        self.finish_reason = body.get("stop_reason")

    def read_event(self, event: Json) -> None:
        match event.get("type"):
            case "message_start":
                self.read_body(event["message"])
            case "content_block_start":
                self._blocks[event["index"]] = PartialObject({**event["content_block"]})
            case "content_block_delta":
                self.has_output = True
                block = self._blocks[event["index"]]
                for key, piece in event["delta"].items():
                    if key == "citation":
                        block.fields["citations"] = [*(block.fields.get("citations") or ()), piece]
                    elif key != "type":
                        block.add(key, piece)
            case "message_delta":
                self.read_common_fields(event)
                self.finish_reason, self.complete = event["delta"].get("stop_reason"), True
            case "error":
                self.read_common_fields(event)

    def output(self) -> Any:
        blocks = [block.value() for block in self._blocks.values()]
        for block in blocks:
            if "partial_json" in block:
                block["input"] = parse_if_json(block.pop("partial_json"))
        return _text_or_message(blocks)

    def bill(self) -> Bill:
        reply = {"usage": self.counts, "content": [block.fields for block in self._blocks.values()]}
        return anthropic.read_usage(reply, partial=not self.complete)


def _text_or_message(parts: list[Any]) -> Any:
    match parts:
        case [{"type": "text" | "output_text", "text": text, **rest}] if not any(rest.values()):
            return text
    return parts and [{"role": "assistant", "content": parts}]


def _with_system(system: object, messages: object) -> list[Any]:
    first = [{"role": "system", "content": system}] if system else []
    return first + messages if isinstance(messages, list) else first


def _messages_input(body: Json) -> list[Any]:
    return _with_system(body.get("system"), body.get("messages"))


def _responses_input(body: Json) -> list[Any]:
    value = body.get("input") or []
    items = value if isinstance(value, list) else [value]
    return _with_system(body.get("instructions"), [_as_message(item) for item in items])


def _as_message(item: object) -> object:
    """Wrap a Responses API item as a message. Tool calls and results have no role there."""
    if not isinstance(item, dict):
        return {"role": "user", "content": item}
    if "role" in item:
        return item
    is_result = str(item.get("type")).endswith(("_output", "_response"))
    return {"role": "tool" if is_result else "assistant", "content": [item]}


class Api(NamedTuple):
    """A model API: its name, how to get a request's messages, and its `Reply` class."""

    name: str
    messages: Callable[[Json], list[Any]]
    reply: Callable[[], Reply]


_RESPONSES = Api("responses", _responses_input, ResponsesReply)
_BY_PATH = {
    "/chat/completions": Api("chat.completions", _messages_input, ChatReply),
    "/responses": _RESPONSES,
    "/responses/compact": _RESPONSES,
    "/v1/messages": Api("messages", _messages_input, MessagesReply),
}


def api_for_url(url: str) -> Api | None:
    """Return the API at a URL relative to the client's base URL, or None if it is no model's."""
    return _BY_PATH.get(url.partition("?")[0])


def request_fields(api: Api, body: Json) -> Json:
    """Return the messages, tools, parameters and user of a request, for the span's data."""
    tools = body.get("tools")
    stored = {
        "input": api.messages(body),
        "tools": [_without_credentials(tool) for tool in tools] if type(tools) is list else None,
        "parameters": {key: value for key, value in body.items() if key in _PARAMETERS},
    } | _identity(body)
    return {key: value for key, value in stored.items() if value}


def _identity(body: Json) -> Json:
    """Return whom a request is for, and its `metadata`. Readers take these as the run's labels."""
    metadata = dict(given) if type(given := body.get("metadata")) is dict else {}
    users = [body.get("user"), *(metadata.pop(key, None) for key in ("user_id", "user"))]
    sessions = [metadata.pop(key, None) for key in ("session_id", "thread_id")]
    return {
        "user.id": next(filter(None, users), body.get("safety_identifier")),
        "session.id": next(filter(None, sessions), None),
        "metadata": metadata,
    }


def _without_credentials(tool: object) -> object:
    """Return a tool's definition without the credentials that a remote MCP tool carries."""
    if not isinstance(tool, dict):
        return tool
    return {key: "[not stored]" if key in _TOOL_CREDENTIALS else tool[key] for key in tool}
