"""The embeddings APIs of OpenAI, Gemini, Vertex, Bedrock and Ollama."""

from typing import Any

import msgspec

from afterlog.formats.model_apis.base import Api, Json, Reply, first_of
from afterlog.formats.usage import Bill, items_at, openai, value_at

MAX_KEPT_BYTES = 1024 * 1024
"""A reply is kept for replay up to this size. Indexing a corpus must not fill the store."""

_TOKEN_PATHS = (
    *("usage.prompt_tokens", "usage.total_tokens", "usageMetadata.promptTokenCount"),
    *("inputTextTokenCount", "prompt_eval_count"),
)


class EmbeddingsReply(Reply):
    """Its output says how many vectors came. `details["body"]` is the reply, as JSON text."""

    def __init__(self) -> None:
        super().__init__()
        self._vectors = 0

    def read_body(self, body: Json) -> None:
        self.read_common_fields(body)
        several = first_of(body, ("data", "embeddings", "predictions")) or []
        self._vectors = len(several) or int("embedding" in body)
        counts = [value_at(body, path) for path in _TOKEN_PATHS]
        if predictions := items_at(body, "predictions"):  # Vertex counts each text
            each = (value_at(item, "embeddings.statistics.token_count") for item in predictions)
            counts.append(int(sum(count or 0 for count in each)) or None)
        if (tokens := next((count for count in counts if count is not None), None)) is not None:
            self.counts |= {"prompt_tokens": tokens, "completion_tokens": 0}
        if len(text := msgspec.json.encode(body)) <= MAX_KEPT_BYTES:
            self.details["body"] = text.decode()

    def output(self) -> Any:
        return {0: None, 1: "1 vector"}.get(self._vectors, f"{self._vectors} vectors")

    def bill(self) -> Bill:
        return openai.read_usage({"usage": self.counts})


def _input(body: Json) -> Any:
    """Return the text to embed, or a list of them."""
    contents = [value_at(item, "content") for item in items_at(body, "requests") or [body]]
    texts = [value_at(part, "text") or part for c in contents for part in items_at(c, "parts")]
    texts += [value_at(item, "content") or item for item in items_at(body, "instances")]
    return texts or first_of(body, ("input", "inputText", "texts", "prompt"))


EMBEDDINGS = Api("embeddings", EmbeddingsReply, _input)
