"""Stand-ins for API keys, since most clients do not start without one."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from afterlog.formats.agents.hook_settings import read_settings
from afterlog.replaying.recording import RecordedCall

STAND_IN = "no-key-is-needed-in-a-replay"

_OPENAI = ("OPENAI_API_KEY",)
_GOOGLE = ("GEMINI_API_KEY", "GOOGLE_GENERATIVE_AI_API_KEY")
_BY_API = {
    "messages": ("ANTHROPIC_API_KEY",),
    "responses": (*_OPENAI, "CODEX_API_KEY"),
    "gemini": _GOOGLE,
    "converse": ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"),
    **dict.fromkeys(("chat.completions", "completions", "embeddings"), _OPENAI),
}
_BY_PROVIDER = {
    "aws": ("AWS_BEARER_TOKEN_BEDROCK",),  # which leaves the keys of the other services alone
    "azure": ("AZURE_OPENAI_API_KEY", "AZURE_API_KEY"),
    "google": _GOOGLE,
    "openrouter": ("OPENROUTER_API_KEY",),
}
_COMPANY = re.compile(r"api\.([a-z]+)\.[a-z]+")  # such as api.groq.com, for GROQ_API_KEY
_CLAUDE_LOGINS = ("ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN")


def stand_in_keys(calls: Iterable[RecordedCall], environ: Mapping[str, str]) -> dict[str, str]:
    """Return a stand-in for each variable that may hold the key of a recorded call.

    It replaces a real key too, so that a call which gets past the replay is never billed.
    Other providers' are left unset, since a key can change which one a program chooses.
    """
    names: set[str] = set()
    has_login = _has_claude_login(environ)
    for span in (call.span for call in calls):
        if span.label("agent") == "claude-code" and has_login:
            continue
        provider = span.label("provider") or ""
        names.update(_BY_PROVIDER.get(provider, ()))
        if provider != "aws":
            names.update(_BY_API.get(span.label("api") or "", ()))
        if company := _COMPANY.fullmatch(span.label("server") or ""):
            names.add(f"{company[1].upper()}_API_KEY")
    return dict.fromkeys(sorted(names), STAND_IN)


def _has_claude_login(environ: Mapping[str, str]) -> bool:
    """With a key beside its login, Claude Code would ask which to use, and choose another model."""
    state = Path(environ.get("CLAUDE_CONFIG_DIR") or Path.home(), ".claude.json")
    return any(map(environ.get, _CLAUDE_LOGINS)) or "oauthAccount" in read_settings(state)
