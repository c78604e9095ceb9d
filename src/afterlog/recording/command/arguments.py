"""A command line as it is recorded: named, and without its secrets."""

import os
import re
from collections.abc import Sequence
from itertools import takewhile

from afterlog.storage.masking.masker import Masker

_LAUNCHER = (
    r"python[\d.]*|node|deno|bun|ruby|(ba|z)?sh|make|just|npm|npx|pnpm|yarn|uvx?|pip3?|poetry"
    r"|cargo|go|git|gh|docker|kubectl|terraform|gradlew?|mvn|dotnet"
)


def name_of(argv: Sequence[str]) -> str:
    """The program; for one that only launches others, with what it launches: `npm run dev`."""
    program = os.path.basename(argv[0]) or "command"
    if not re.fullmatch(_LAUNCHER, program):
        return program
    rest = argv[2:4] if argv[1:2] == ["-m"] else argv[1:3]
    words = list(takewhile(lambda word: re.fullmatch(r"[\w./][\w./:-]*", word), rest))
    verbs = words if words[:1] == ["run"] else words[:1]
    return " ".join([program, *map(os.path.basename, verbs)]).strip()


def masked_arguments(argv: Sequence[str], masker: Masker, project: str = "") -> list[str]:
    """Return the arguments masked. The masker learns their secrets, which the output may repeat.

    It does not learn a part of the project's name, which would move the run to another scope.
    """
    for secret in masker.secrets_in(list(argv)):
        if secret not in project:
            masker.learn("secret", secret)
    masked: list[str] = masker.value(list(argv))
    return masked
