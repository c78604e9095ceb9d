"""The conditions of `--where`, such as `user=u1` and `quality<0.5`."""

import math
import re
from typing import Final

from msgspec import Struct

from afterlog.model.errors import UsageError

DECIMAL: Final = r"-?[0-9]{1,30}(?:\.[0-9]{1,30})?"
"""The text of a label that `<` and `>` take for a number."""

_CONDITION = r"([^=<>!]+)(==?|!=|<=?|>=?)(.*)"


class Condition(Struct, frozen=True):
    """A test of one label or score of a run, or of another value that it has, such as its cost.

    `=` holds if a label's text or a score's number is `value`, and `!=` holds otherwise. An empty
    `value` stands for no such label or score. The other operators compare numbers.
    """

    key: str
    operator: str
    value: str

    @property
    def is_ordering(self) -> bool:
        """Whether the operator is one of `<`, `<=`, `>` and `>=`."""
        return self.operator not in ("=", "!=")

    @property
    def is_negated(self) -> bool:
        """Whether it holds for the runs that lack the value or, with none, the label or score."""
        return self.operator == ("!=" if self.value else "=")

    @property
    def number(self) -> float | None:
        """The value as a finite number, which may have a `$` before it, or else None."""
        try:
            number = float(self.value.removeprefix("$"))
        except ValueError:
            return None
        return number if math.isfinite(number) else None


def parse_condition(text: str) -> Condition:
    """Parse `KEY=VALUE`, or its like with another operator. Raise UsageError if it is malformed."""
    match = re.fullmatch(_CONDITION, text.strip(), re.DOTALL)
    if not match:
        raise UsageError(
            f"{text!r} is not a condition. Write KEY=VALUE, or use !=, <, <=, > or >=. "
            "In a shell, put it in quotes: 'cost>1'."
        )
    condition = Condition(match[1].strip(), match[2].replace("==", "="), match[3].strip())
    if (condition.is_ordering or condition.key == "cost") and condition.number is None:
        raise UsageError(f"{text!r} needs a number after its {condition.operator}.")
    return condition
