"""A request to a model, and what is stored of it."""

from typing import Any, NamedTuple
from urllib.parse import SplitResult, parse_qsl

from afterlog.formats.genai.messages import parse_if_json
from afterlog.formats.model_apis.base import Api, Json
from afterlog.formats.usage import value_at
from afterlog.model.values import NOT_STORED

# Only these are kept: other fields, such as `mcp_servers` or a proxy's own, can hold credentials.
_PARAMETERS = frozenset(
    """model temperature top_p top_k max_tokens max_completion_tokens max_output_tokens n seed stop
    stop_sequences frequency_penalty presence_penalty reasoning reasoning_effort thinking verbosity
    tool_choice parallel_tool_calls response_format text output_config output_format service_tier
    speed stream previous_response_id conversation prompt truncation background dimensions
    encoding_format format think max_gen_len cachedContent safetySettings serviceTier
    performanceConfig outputConfig""".split()  # noqa: SIM905
)
_PARAMETER_GROUPS = (
    *("generationConfig", "generation_config", "inferenceConfig", "textGenerationConfig"),
    "options",
)
"""Objects that hold only parameters."""
_TOOL_CREDENTIALS = frozenset(
    {"headers", "authorization", "authConfig", "auth_config", "apiAuth", "api_auth"}
    | {"apiKey", "api_key", "domain_secrets"}
)
_SCHEMAS = frozenset({"function", "parameters", "input_schema", "inputSchema", "response"})
_KEY_HEADERS = (
    *("authorization", "x-api-key", "api-key", "x-goog-api-key", "x-amz-security-token"),
    "proxy-authorization",
)
_PROVIDERS = {
    "api.openai.com": "openai",
    "api.anthropic.com": "anthropic",
    ".azure.com": "azure",
    ".amazonaws.com": "aws",
    ".googleapis.com": "google",
    "openrouter.ai": "openrouter",
}
_USUAL_PORTS = {11434: "ollama", 4000: "litellm"}


class ModelRequest(NamedTuple):
    """An HTTP request that calls a model. Only what `fields` returns may be stored.

    Attributes:
        model: From the body, or else the path.
        stream: Whether it asks for a streamed reply.
        headers: With names in lower case.
        content: The body's bytes, decompressed.
        body: The body's JSON. For Code Assist, the request that it wraps.
    """

    api: Api
    model: str | None
    stream: bool
    url: SplitResult
    headers: dict[str, str]
    content: bytes
    body: Json

    def __repr__(self) -> str:
        return f"<request to {self.model} by {self.api.name}>"  # the rest holds credentials

    def fields(self) -> Json:
        """Return the span's data: the model, server, messages, tools, parameters and user."""
        tools, server = self.api.tools(self.body), self.url.hostname or ""
        stored = {
            "model": self.model,
            "api": self.api.name,
            "server": server,
            "provider": self._provider(server),
            "input": self.api.input(self.body),
            "tools": _without_credentials(tools) if type(tools) is list else None,
            "parameters": self._parameters(),
        } | _identity(self.body)
        return {key: value for key, value in stored.items() if value}

    def target(self) -> str:
        """Return the URL's path and query."""
        return self.url._replace(scheme="", netloc="").geturl()

    def credentials(self) -> list[str]:
        """Return the keys and tokens in the headers and the URL."""
        values = [self.headers.get(name, "").rpartition(" ")[2] for name in _KEY_HEADERS]
        values += [value for name, value in parse_qsl(self.url.query) if name.endswith("key")]
        return list(filter(None, [*values, self.url.password]))

    def _provider(self, server: str) -> str | None:
        if host := next(filter(server.endswith, _PROVIDERS), None):
            return _PROVIDERS[host]
        if self.api.name.startswith("ollama") and server != "ollama.com":
            return "ollama"
        return _USUAL_PORTS.get(self.url.port or 0)

    def _parameters(self) -> Json:
        body = self.body
        extra = body.get("additionalModelRequestFields")
        given = body | extra if type(extra) is dict else body
        parameters = {key: value for key, value in given.items() if key in _PARAMETERS}
        if self.api.name != "responses":  # there it names a template, and elsewhere it is the input
            parameters.pop("prompt", None)
        for name in _PARAMETER_GROUPS:
            if type(group := body.get(name)) is dict:
                parameters |= group
        choices = ("toolConfig.toolChoice", "toolConfig.functionCallingConfig")
        if choice := next(filter(None, (value_at(body, path) for path in choices)), None):
            parameters["tool_choice"] = choice
        if self.model:
            parameters["model"] = self.model
        return parameters | {"stream": True} if self.stream else parameters


def _identity(body: Json) -> Json:
    """Return whom a request is for, and its `metadata`. Readers take these as the run's labels."""
    given = body.get("metadata") or body.get("requestMetadata")
    metadata = dict(given) if type(given) is dict else {}
    # Claude Code packs the ids of its device, account and session into this field.
    if type(packed := parse_if_json(metadata.get("user_id"))) is dict:
        metadata |= {"user_id": None, "session_id": packed.get("session_id")}
    users = [body.get("user"), *(metadata.pop(key, None) for key in ("user_id", "user"))]
    sessions = [metadata.pop(key, None) for key in ("session_id", "thread_id")]
    return {
        "user.id": next(filter(None, users), body.get("safety_identifier")),
        "session.id": next(filter(None, sessions), None),
        "metadata": metadata,
    }


def _without_credentials(value: Any) -> Any:
    """Return tools' definitions without the credentials that a remote tool carries."""
    if type(value) is list:
        return list(map(_without_credentials, value))
    if type(value) is not dict:
        return value
    kept = value.copy()
    for key, item in value.items():
        if key in _TOOL_CREDENTIALS:
            kept[key] = NOT_STORED
        elif key not in _SCHEMAS and not key.endswith("JsonSchema"):
            kept[key] = _without_credentials(item)
    return kept
