"""APIs that continue a prompt: OpenAI's Completions, and Llama, Mistral and Titan on Bedrock."""

from typing import Any

from afterlog.formats.model_apis.base import Api, Json, Reply, first_of, with_system
from afterlog.formats.usage import Bill, openai

_LIST_KEYS = ("choices", "outputs", "results", "generations")
_TEXT_KEYS = ("text", "generation", "outputText", "completion")
_REASON_KEYS = ("finish_reason", "stop_reason", "completionReason")


class CompletionReply(Reply):
    """Its output is the text of the first choice."""

    def read_body(self, body: Json) -> None:
        self.read_common_fields(body)
        choice = next((body[key][0] for key in _LIST_KEYS if body.get(key)), body)
        if not choice.get("index"):
            self.note_text("output", first_of(choice, _TEXT_KEYS))
        if reason := first_of(choice, _REASON_KEYS):
            self.finish_reason, self.complete = reason, True

    def output(self) -> Any:
        return "".join(self.streamed.get("output", ()))

    def bill(self) -> Bill:
        return openai.read_usage({"usage": self.counts}, partial=not self.complete)


def prompt_input(body: Json) -> list[Any]:
    """Return a request's prompt as a user's message, after its system prompt."""
    prompt = first_of(body, ("prompt", "inputText", "message"))
    return with_system(body.get("system"), [{"role": "user", "content": prompt}])


COMPLETIONS = Api("completions", CompletionReply, prompt_input)
