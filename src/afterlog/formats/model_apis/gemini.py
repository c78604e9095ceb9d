"""Google's `generateContent`: in the Gemini API, on Vertex, and as Code Assist wraps it."""

import json
from collections import defaultdict
from typing import Any

from afterlog.formats.model_apis.base import Api, Json, PartialObject, Reply, error_text
from afterlog.formats.usage import Bill, gemini, items_at, value_at


class GeminiReply(Reply):
    """Its output is a message with `parts` for each candidate. Runs of text are joined."""

    def __init__(self) -> None:
        super().__init__()
        self._parts: defaultdict[int, list[PartialObject]] = defaultdict(list)

    def read_body(self, body: Json) -> None:
        body = body.get("response") or body  # Code Assist
        self.model = body.get("modelVersion") or self.model
        self.id = body.get("responseId") or self.id
        self.counts |= body.get("usageMetadata") or {}
        if body.get("error"):
            self.error = error_text(body["error"])
        if reason := value_at(body, "promptFeedback.blockReason"):
            self.finish_reason, self.complete = reason, True
            self.keep_details(body, "promptFeedback")
        for position, candidate in enumerate(body.get("candidates") or ()):
            for part in items_at(candidate, "content.parts"):
                self._add_part(self._parts[candidate.get("index", position)], part)
            self.keep_details(candidate, "groundingMetadata", "citationMetadata", "finishMessage")
            if reason := candidate.get("finishReason"):
                self.finish_reason, self.complete = reason, True

    def _add_part(self, parts: list[PartialObject], part: Json) -> None:
        if "functionCall" in part:
            self.note_text("tool_arguments", json.dumps(part["functionCall"], ensure_ascii=False))
        self.note_text("thinking" if part.get("thought") else "output", part.get("text"))
        # A part with a signature must go back to the model as it came.
        if parts and _is_plain_text(part) and _is_plain_text(last := parts[-1].fields):  # noqa: SIM102
            if last.get("thought") == part.get("thought"):
                parts[-1].add("text", part["text"])
                return
        if part != {"text": ""}:
            parts.append(PartialObject(part))

    def output(self) -> Any:
        candidates = [[part.value() for part in parts] for parts in self._parts.values() if parts]
        match candidates:
            case [[{"text": text, **rest}]] if not rest:
                return text
        return [{"role": "model", "parts": parts} for parts in candidates]

    def bill(self) -> Bill:
        reply = {"usageMetadata": self.counts, "candidates": [self.details]}
        return gemini.read_usage(reply, partial=not self.complete)


def _is_plain_text(part: Json) -> bool:
    return "text" in part and part.keys() <= {"text", "thought"}


def _input(body: Json) -> list[Any]:
    system = body.get("systemInstruction") or body.get("system_instruction")
    first = [{"role": "system", "parts": value_at(system, "parts") or system}] if system else []
    contents = items_at(body, "contents") or [body["contents"]]
    return first + [{"role": "user"} | item for item in contents if type(item) is dict]


def _tools(body: Json) -> list[Any]:
    """Return the tools, with each declared function as one."""
    return [
        tool
        for group in items_at(body, "tools")
        for tool in items_at(group, "functionDeclarations")
        or items_at(group, "function_declarations")
        or [group]
    ]


GEMINI = Api("gemini", GeminiReply, _input, _tools)
