"""`afterlog run --capture`: running a command with its model calls sent through the proxy."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from afterlog.capture.calls import Calls
from afterlog.capture.network import Network
from afterlog.capture.proxy import Intercept, Proxy
from afterlog.formats.agents import load_redirects
from afterlog.formats.base_urls import redirect_usual_variables
from afterlog.formats.redirection import CannotRedirectError, Launch, Redirect
from afterlog.integrations.handover import PROXY_VARIABLE, RELAYED, REPLAY_VARIABLE
from afterlog.model.errors import AfterlogError
from afterlog.recording.command.session import variables_set
from afterlog.recording.git_status import is_tree_clean
from afterlog.recording.sink import warn
from afterlog.recording.span import Span

_NODE_PROGRAMS = frozenset({"node", "npx", "npm", "pnpm", "yarn", "bun", "bunx", "tsx"})
_LAUNCHERS = frozenset({"env", "timeout", "nice", "nohup", "time", "npx", "bunx", "caffeinate"})
_AGENT_ADVICE = "If the agent made any, its provider or login is one that cannot be redirected."
_USUAL_ADVICE = (
    "If the program makes any, it must take its server's address from a variable such as "
    "ANTHROPIC_BASE_URL or OPENAI_BASE_URL."
)


class Capture:
    """The `interposer` of `wrap` that serves the proxy for as long as the command runs.

    Args:
        intercept: Sees each request first, and may answer it. A program that cannot be redirected
            is then not started: AfterlogError is raised. Otherwise it runs as it is.
    """

    def __init__(self, intercept: Intercept | None = None) -> None:
        self._intercept = intercept

    @contextmanager
    def __call__(self, span: Span, argv: list[str], environ: dict[str, str]) -> Iterator[list[str]]:
        if (clean := is_tree_clean()) is not None:
            span.set(clean=clean)
        redirect, _ = _find_agent(argv)
        calls = Calls(span, is_agent=redirect is not None)
        with ExitStack() as stack:
            try:
                launch = self._start(stack, calls, span.run, argv, environ)
            except Exception as error:  # such as a settings file of a shape that is not expected
                reason = str(error) if isinstance(error, CannotRedirectError) else f"{error!r}."
                if self._intercept:
                    raise AfterlogError(f"Cannot redirect {argv[0]}. {reason}") from None
                warn("cannot capture", f"{reason} The command goes on.")
                launch = None
            if launch:
                environ.update(launch.environ)
            yield launch.argv if launch else argv
        if not launch:
            return
        notes = " ".join([*launch.notes, *sorted(calls.notes)])
        if not calls.seen:
            warn("saw no model call", notes or (_AGENT_ADVICE if redirect else _USUAL_ADVICE))
        elif notes:
            warn("some calls may be missing", notes)

    def _start(
        self, stack: ExitStack, calls: Calls, run: str, argv: list[str], environ: dict[str, str]
    ) -> Launch:
        """Start the proxy, and return the command as it must be run to use it."""
        proxy = Proxy(calls, self._intercept)
        redirect, first_argument = _find_agent(argv)
        assigned = dict(word.split("=", 1) for word in argv[:first_argument] if "=" in word)
        launch = Launch(
            argv=list(argv),
            first_argument=first_argument,
            environ=environ | assigned,
            network=environ | assigned,
            route=proxy.route,
            folder=Path(stack.enter_context(TemporaryDirectory(prefix="afterlog-"))),
        )
        if not (redirect or os.path.basename(argv[first_argument - 1]) in _NODE_PROGRAMS):
            launch.network.pop("NODE_TLS_REJECT_UNAUTHORIZED", None)
        with variables_set(assigned):  # such as CODEX_HOME, which says where the settings are
            (redirect.apply if redirect else redirect_usual_variables)(launch)
        if self._intercept and launch.notes:  # those calls would not be intercepted
            raise CannotRedirectError(" ".join(launch.notes))
        if self._intercept:
            launch.environ[REPLAY_VARIABLE] = proxy.route(RELAYED)
        launch.environ |= launch.proxy_exemption() | {PROXY_VARIABLE: f"{run} {proxy.origin}"}
        for index, word in enumerate(argv[:first_argument]):  # `env NAME=VALUE` must not undo it
            if (name := word.partition("=")[0]) in assigned:
                launch.argv[index] = f"{name}={launch.environ.pop(name, assigned[name])}"
        stack.enter_context(proxy.serving(Network(launch.network)))
        return launch


def _find_agent(argv: list[str]) -> tuple[Redirect | None, int]:
    """Return the agent that a command starts, if any, and the index of its first argument.

    It may come after launchers and their options, as in `timeout 60 npx -y @openai/codex@latest`.
    """
    for index, word in enumerate(argv):
        name = os.path.basename(word).partition("@")[0]
        if word.startswith("-") and os.path.basename(argv[index - 1]) == "env":
            break  # its options change the variables or the folder that the agent gets
        if not (name in _LAUNCHERS or (index and (word[:1] in "-0123456789" or "=" in word))):
            agents = (each for each in load_redirects().values() if name in each.programs)
            return next(agents, None), index + 1
    return None, 1
