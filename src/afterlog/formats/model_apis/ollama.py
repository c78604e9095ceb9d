"""Ollama's own API: `/api/chat` and `/api/generate`."""

import json
from typing import Any

from afterlog.formats.model_apis.base import (
    Api,
    Json,
    PartialObject,
    Reply,
    chat_input,
    text_or_messages,
)
from afterlog.formats.model_apis.completions import prompt_input
from afterlog.formats.usage import Bill, openai


class OllamaReply(Reply):
    """Its output is one message. That of `/api/generate` is given the same shape."""

    def __init__(self) -> None:
        super().__init__()
        self._message = PartialObject({"role": "assistant", "content": ""})

    def read_body(self, body: Json) -> None:
        self.read_common_fields(body)
        generated = {"content": body.get("response"), "thinking": body.get("thinking")}
        message = body.get("message") or generated
        for key, piece in message.items():
            if key != "role":
                self._message.add(key, piece)
        self.note_text("output", message.get("content"))
        self.note_text("thinking", message.get("thinking"))
        if calls := message.get("tool_calls"):
            self.note_text("tool_arguments", json.dumps(calls, ensure_ascii=False))
        if body.get("done"):
            self.finish_reason, self.complete = body.get("done_reason"), True
            self.counts["prompt_tokens"] = body.get("prompt_eval_count")
            self.counts["completion_tokens"] = body.get("eval_count")

    def output(self) -> Any:
        return text_or_messages([self._message.value()])

    def bill(self) -> Bill:
        return openai.read_usage({"usage": self.counts})


OLLAMA_CHAT = Api("ollama.chat", OllamaReply, chat_input)
OLLAMA_GENERATE = Api("ollama.generate", OllamaReply, prompt_input)
