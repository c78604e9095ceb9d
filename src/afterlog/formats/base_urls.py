"""The variables from which model clients take their base URL, and where they go without one."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from afterlog.formats.dotenv import read_dotenv
from afterlog.formats.redirection import Launch, Rewrite

ANTHROPIC = "https://api.anthropic.com"
OPENAI = "https://api.openai.com/v1"
GEMINI = "https://generativelanguage.googleapis.com"
VERTEX = "https://aiplatform.googleapis.com"

_OLLAMA_PORT = 11434
_VERTEX_LOCATION = re.compile(r"/projects/[^/]+/locations/([a-z0-9-]+)/")


def _add_anthropic_version(url: str, headers: Mapping[str, str]) -> str:
    """Vercel's AI SDK reads the same variable as Anthropic's client, but expects `/v1` in it."""
    return url.replace(f"{ANTHROPIC}/messages", f"{ANTHROPIC}/v1/messages", 1)


def vertex_host(url: str, headers: Mapping[str, str]) -> str:
    """Return a URL on `VERTEX` with the host of the location that its path names."""
    match = _VERTEX_LOCATION.search(url)
    if not match or match[1] == "global":
        return url
    host = f"aiplatform.{match[1]}.rep" if match[1] in ("us", "eu") else f"{match[1]}-aiplatform"
    return url.replace("aiplatform", host, 1)


class _Provider(NamedTuple):
    """Libraries differ on which variable wins, so the first is added only if none is set."""

    variables: tuple[str, ...]
    default: str
    rewrite: Rewrite | None = None


_PROVIDERS = (
    _Provider(
        ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE", "ANTHROPIC_API_URL"),
        ANTHROPIC,
        _add_anthropic_version,
    ),
    _Provider(("OPENAI_BASE_URL", "OPENAI_API_BASE", "AZURE_OPENAI_ENDPOINT"), OPENAI),
    _Provider(("GOOGLE_GEMINI_BASE_URL", "GEMINI_API_BASE"), GEMINI),
    _Provider(("GROQ_BASE_URL", "GROQ_API_BASE"), "https://api.groq.com"),
    _Provider(("OLLAMA_HOST", "OLLAMA_API_BASE"), f"http://127.0.0.1:{_OLLAMA_PORT}"),
)


def redirect_usual_variables(launch: Launch) -> None:
    """Point the variables that the vendors' clients read at the proxy.

    One that only a `.env` file sets is left alone. The program may or may not load that file, and
    a wrong guess would send its key to a server that it does not use.
    """
    in_files = _dotenv_variables()
    for provider in _PROVIDERS:
        given = [name for name in provider.variables if launch.environ.get(name)]
        for name in given:
            url = launch.environ[name]
            launch.environ[name] = launch.route(_ollama_url(url) if name == "OLLAMA_HOST" else url)
        unsure = [name for name in provider.variables if name in in_files and name not in given]
        launch.notes += [f"{name} is set only in {in_files[name]}: export it." for name in unsure]
        if not (given or unsure):
            launch.environ[provider.variables[0]] = launch.route(provider.default, provider.rewrite)


def _dotenv_variables() -> dict[str, Path]:
    """Return the file that sets each variable, of those that dotenv libraries usually load."""
    folder = Path.cwd()
    files = [*(parent / ".env" for parent in folder.parents), *folder.glob(".env*")]
    return {
        name: file
        for file in files
        if not file.name.endswith((".example", ".sample", ".template"))
        for name, value in read_dotenv(file).items()
        if value
    }


def _ollama_url(host: str) -> str:
    """Return the URL that Ollama's clients make of a value such as `box` or `:8080`."""
    if "://" in host:
        return host
    parts = urlsplit(f"//{host}")
    name = parts.netloc.rpartition(":")[0] if parts.port else parts.netloc
    return f"http://{name or '127.0.0.1'}:{parts.port or _OLLAMA_PORT}{parts.path}"
