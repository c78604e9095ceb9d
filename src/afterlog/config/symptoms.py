"""The `[symptoms]` section. Each symptom adds the keys of its own thresholds to these."""

from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import asdict

from afterlog.config.settings import Settings
from afterlog.model.errors import UsageError
from afterlog.model.times import SECOND, parse_age

Length = str | Annotated[float, Meta(ge=0, le=1e10)]
"""A length of time: `90s`, `1h30m`, or a number of seconds."""

AtLeastTwo = Annotated[int, Meta(ge=2)]
_Patterns = tuple[Annotated[str, Meta(pattern=r"\S")], ...]


class SymptomSettings(Struct, frozen=True, forbid_unknown_fields=True):
    """The keys that belong to no single symptom. Each list adds to a built-in one.

    Attributes:
        edit_tools: Names of tools that edit code.
        verify_steps: Names of steps or tools that check code.
        verify_commands: The first words of command lines that check code.
        not_code: Paths whose edits need no check.
        enable: Symptoms to look for.
        ignore: Symptoms to leave out, even if they are in `enable`.
    """

    edit_tools: _Patterns = ()
    verify_steps: _Patterns = ()
    verify_commands: _Patterns = ()
    not_code: _Patterns = ()
    enable: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()

    @property
    def enabled(self) -> set[str]:
        """The names of the symptoms to look for."""
        return set(self.enable).difference(self.ignore)


def read_symptom_settings(settings: Settings, schema: type[SymptomSettings]) -> SymptomSettings:
    """Merge the defaults and the `[symptoms]` sections of all the settings files.

    Lists add up. Any other value in the project's file replaces the user's.

    Args:
        settings: Names the files.
        schema: A subclass of SymptomSettings that has a field for each threshold.

    Raises:
        ConfigError: A section does not fit the schema.
    """
    merged = asdict(schema())
    sections = settings.sections("symptoms", schema)
    given_keys = settings.sections("symptoms", dict[str, object])
    for section, keys in zip(sections, given_keys, strict=True):
        for key in keys:
            value = getattr(section, key)
            merged[key] = merged[key] + value if isinstance(value, tuple) else value
    return schema(**merged)


class _CheckKeys(Struct):
    verify_steps: _Patterns = ()
    verify_commands: _Patterns = ()


def read_check_settings(settings: Settings) -> SymptomSettings:
    """Read only the keys that name the user's own checks. Raise ConfigError if they are wrong."""
    sections = settings.sections("symptoms", _CheckKeys)
    return SymptomSettings(
        verify_steps=tuple(name for section in sections for name in section.verify_steps),
        verify_commands=tuple(line for section in sections for line in section.verify_commands),
    )


def length_ms(length: Length, key: str = "") -> float:
    """Convert a length of time to milliseconds.

    Raises:
        ValueError: It is not a length of time. The message names `key`, and msgspec adds its
            place in the file.
    """
    try:
        return (parse_age(length) if isinstance(length, str) else length * SECOND) / 1000
    except UsageError:
        raise ValueError(
            f'`{key}` is {length!r}, not a length of time such as "90s", "15m" or "2h"'
        ) from None
