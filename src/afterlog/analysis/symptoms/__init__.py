"""Finds what is wrong with a run. A symptom is something that the trace shows, never a cause.

Each module of this package defines one kind of symptom, as `SYMPTOM`, and is registered by being
here. Modules whose names start with an underscore are helpers.
"""

import os
from collections.abc import Collection, Iterable
from importlib import import_module
from typing import cast

from msgspec import Struct, defstruct
from msgspec.structs import replace

from afterlog.analysis.attempts import Attempt
from afterlog.analysis.evidence import move_to_run
from afterlog.analysis.roles import Resolve, Roles
from afterlog.analysis.symptoms._base import Context, SymptomType
from afterlog.analysis.symptoms.not_converging import SYMPTOM as NOT_CONVERGING
from afterlog.analysis.symptoms.not_converging import commands_to_compare
from afterlog.config.settings import Settings
from afterlog.config.symptoms import Length, SymptomSettings, length_ms, read_symptom_settings
from afterlog.model.trace import Trace
from afterlog.model.verdicts import Symptom

__all__ = [
    "SEVERE_SYMPTOMS",
    "SYMPTOM_NAMES",
    "SYMPTOM_TYPES",
    "Context",
    "Examined",
    "examine",
    "find_symptoms",
    "symptom_settings",
    "validate_symptom_names",
]


def _load_symptom_types() -> list[SymptomType]:
    files = (file for file in os.listdir(__path__[0]) if file.endswith(".py"))
    names = [file.removesuffix(".py") for file in files if not file.startswith(("_", "."))]
    types = [import_module(f"{__name__}.{name}").SYMPTOM for name in names]
    return sorted(types, key=lambda kind: kind.rank)


SYMPTOM_TYPES = _load_symptom_types()
"""Every kind of symptom, worst first."""

SYMPTOM_NAMES = tuple(kind.name for kind in SYMPTOM_TYPES)
SEVERE_SYMPTOMS = tuple(kind.name for kind in SYMPTOM_TYPES if kind.severe)
_ON_BY_DEFAULT = tuple(kind.name for kind in SYMPTOM_TYPES if kind.on_by_default)
_THRESHOLDS = {threshold for kind in SYMPTOM_TYPES for threshold in kind.thresholds}


class Examined(Struct, array_like=True, gc=False):
    """One run's symptoms, and those of its commands that may belong to a series across runs.

    A command that ran inside a session counts as the session's.
    """

    symptoms: list[Symptom]
    commands: list[Attempt]


def examine(
    trace: Trace,
    settings: SymptomSettings,
    roles: Roles,
    silent_ms: float,
    resolve_history: Resolve | None = None,
) -> Examined:
    """Find the symptoms of one run.

    Args:
        trace: The run, with the commands that ran inside it.
        settings: Which symptoms to look for, and their thresholds.
        roles: Tells which spans edit code and which verify it.
        silent_ms: For a run that has not ended, the time since its last record.
        resolve_history: See `Context`.

    Returns:
        The symptoms, worst first, and the commands to compare with those of other runs.
    """
    run, enabled = trace.run.id, settings.enabled
    symptoms = find_symptoms(Context(trace, settings, roles, silent_ms, resolve_history), enabled)
    commands = commands_to_compare(trace) if NOT_CONVERGING.name in enabled else []
    return Examined(
        [move_to_run(symptom, run) for symptom in symptoms],
        [replace(command, run=run) for command in commands],
    )


def find_symptoms(context: Context, names: Collection[str]) -> list[Symptom]:
    """Run the finders of the named symptoms, and return what they find, worst first."""
    symptoms: list[Symptom] = []
    for kind in SYMPTOM_TYPES:
        if kind.name in names:
            told = {id for worse in symptoms if worse.symptom in kind.repeats for id in worse.spans}
            symptoms += [symptom for symptom in kind.find(context) if symptom.spans[0] not in told]
    return symptoms


def symptom_settings(settings: Settings) -> SymptomSettings:
    """Read `[symptoms]` from the settings files. Raise ConfigError if it has a mistake."""
    return read_symptom_settings(settings, _Section)


def validate_symptom_names(names: Iterable[str], key: str) -> None:
    """Raise ValueError if a name is not that of a symptom. `key` is the setting that gave it."""
    for name in names:
        if name not in SYMPTOM_NAMES:
            known = ", ".join(SYMPTOM_NAMES)
            raise ValueError(f"`{key}` has {name!r}, but the symptoms are {known}")


def _validate_section(section: SymptomSettings) -> None:
    for threshold in _THRESHOLDS:
        if threshold.type is Length:
            length_ms(getattr(section, threshold.key), threshold.key)
    validate_symptom_names(section.enable, "enable")
    validate_symptom_names(section.ignore, "ignore")


# The whole `[symptoms]` section: the fixed keys, and one for each threshold of a symptom.
_Section = cast(
    type[SymptomSettings],
    defstruct(
        "_Section",
        [
            ("enable", tuple[str, ...], _ON_BY_DEFAULT),
            *sorted(_THRESHOLDS, key=lambda threshold: threshold.key),
        ],
        bases=(SymptomSettings,),
        module=__name__,
        namespace={"__post_init__": _validate_section},
    ),
)
