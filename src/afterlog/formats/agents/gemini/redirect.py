"""Sending Gemini CLI's model calls through the proxy. Each way to log in has its own variable."""

import re
import time
from contextlib import suppress
from pathlib import Path

import msgspec

from afterlog.formats.agents.gemini.environment import config_folder, nearest_dotenv
from afterlog.formats.agents.gemini.settings import check_folder_trust, system_files
from afterlog.formats.agents.hook_settings import find_setting
from afterlog.formats.base_urls import GEMINI, VERTEX, vertex_host
from afterlog.formats.model_apis.request import ModelRequest
from afterlog.formats.redirection import CannotRedirectError, Launch, Redirect

_DEFAULTS = {
    "GOOGLE_GEMINI_BASE_URL": GEMINI,
    "CODE_ASSIST_ENDPOINT": "https://cloudcode-pa.googleapis.com",
    "GOOGLE_VERTEX_BASE_URL": VERTEX,
}
_SESSION_ID = re.compile(rb'"sessionId": ?"([^"]+)"')
_PROMPT_CHARS = 80


def _apply(launch: Launch) -> None:
    defaults, overrides = system_files()
    user = config_folder() / "settings.json"
    files = [defaults, user, Path(".gemini/settings.json"), overrides]
    dotenv = nearest_dotenv(".")
    if not any(check_folder_trust([defaults, user, overrides])):
        launch.network = dotenv | launch.network
    elif unsure := sorted(dotenv.keys() & _DEFAULTS.keys() - launch.environ.keys()):
        raise CannotRedirectError(f"{unsure[0]} is set only in a .env file: export it.")
    variables = dotenv | launch.environ
    if (
        variables.get("GEMINI_SANDBOX", "").lower() not in ("", "0", "false")
        or {"-s", "--sandbox"} & set(launch.arguments())
        or find_setting(files, "tools", "sandbox").value
    ):
        raise CannotRedirectError("Gemini CLI's sandbox cannot reach the proxy.")
    has_login = find_setting(files, "security", "auth", "selectedType").value or "true" in map(
        variables.get, ("GOOGLE_GENAI_USE_GCA", "GOOGLE_GENAI_USE_VERTEXAI")
    )
    if not has_login:  # it would take the base URL for a gateway's, and exit
        raise CannotRedirectError(
            f"Gemini CLI takes a base URL only once a way to log in is chosen. Run its /auth, or "
            f'put {{"security": {{"auth": {{"selectedType": "gemini-api-key"}}}}}} in {user}.'
        )
    for name, default in _DEFAULTS.items():
        url = launch.network.get(name)
        rewrite = vertex_host if default == VERTEX and not url else None
        launch.environ[name] = launch.route(url or default, rewrite)


class _Sessions:
    """Finds a request's session, which no header names.

    Gemini CLI saves a prompt before it sends it. So the session is the latest one in this folder
    that has been written since the command began, and that holds the request's prompt.
    """

    def __init__(self) -> None:
        self._since = time.time()
        self._by_prompt: dict[str, str] = {}

    def __call__(self, request: ModelRequest) -> str | None:
        if not request.headers.get("user-agent", "").startswith("GeminiCLI"):
            return None
        prompt = _last_prompt(request)[:_PROMPT_CHARS]
        if prompt not in self._by_prompt and (session := self._session_with(prompt)):
            self._by_prompt[prompt] = session
        # The prompt of a sub-agent or of a side call is in no session's own file.
        return self._by_prompt.get(prompt) or next(reversed(self._by_prompt.values()), None)

    def _session_with(self, prompt: str) -> str | None:
        quoted = msgspec.json.encode(prompt)[1:-1]
        for file in self._written_files():
            if quoted in (text := file.read_bytes()) and (match := _SESSION_ID.search(text)):
                return match[1].decode()
        return None

    def _written_files(self) -> list[Path]:
        """Return the sessions that have changed since the command began, the latest first."""
        times = {}
        for file in config_folder().glob("tmp/*/chats/session-*.json*"):
            with suppress(OSError):
                root = file.parent.with_name(".project_root")
                if (changed := file.stat().st_mtime) >= self._since and (
                    not root.exists() or Path(root.read_text().strip()).is_relative_to(Path.cwd())
                ):
                    times[file] = changed
        return sorted(times, key=times.__getitem__, reverse=True)


def _last_prompt(request: ModelRequest) -> str:
    for content in reversed(request.body["contents"]):
        texts = [part["text"] for part in content.get("parts", ()) if part.get("text")]
        if texts and content.get("role") == "user":
            return str(texts[-1])
    return ""


REDIRECT = Redirect(("gemini", "gemini-cli"), _apply, _Sessions, has_reply_ids=False)
