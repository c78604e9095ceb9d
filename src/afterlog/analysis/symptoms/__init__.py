"""What is wrong with a run. A symptom is something that the trace shows, never a cause."""

from collections.abc import Set

from msgspec import Struct
from msgspec.structs import replace

from afterlog.analysis.attempts import Attempt, attempts_in
from afterlog.analysis.evidence import moved
from afterlog.analysis.roles import Roles
from afterlog.analysis.symptoms import not_converging
from afterlog.analysis.symptoms.edits import unverified_edits
from afterlog.analysis.symptoms.endings import crashed, failed, stalled
from afterlog.analysis.symptoms.repeats import repeats
from afterlog.config.symptoms import SYMPTOMS, SymptomSettings, length_ms
from afterlog.config.symptoms import symptom_settings as symptom_settings
from afterlog.model.trace import Trace
from afterlog.model.verdicts import Symptom

SYMPTOM_NAMES = SYMPTOMS
SEVERE_SYMPTOMS = ("crashed", "failed")


class Examined(Struct, array_like=True, gc=False):
    """One run's symptoms, and those of its commands that may belong to a series across runs.

    A command that ran inside a session counts as the session's.
    """

    symptoms: list[Symptom]
    commands: list[Attempt]


def examine(trace: Trace, settings: SymptomSettings, roles: Roles, silent_ms: float) -> Examined:
    """`silent_ms` is how long a run that has not ended has recorded nothing."""
    wanted = set(SYMPTOMS).difference(settings.ignore)
    tried = attempts_in(trace).values() if "not-converging" in wanted else ()
    commands = [a for a in tried if not a.series and (a.findings is not None or a.status != "ok")]
    found, run = symptoms(trace, wanted, settings, roles, silent_ms), trace.run.id
    return Examined([moved(one, run) for one in found], [replace(a, run=run) for a in commands])


def symptoms(
    trace: Trace, wanted: Set[str], settings: SymptomSettings, roles: Roles, silent_ms: float = 0
) -> list[Symptom]:
    """Each finder is a generator, so one that is not wanted costs nothing."""
    finders = {
        ("crashed",): crashed(trace),
        ("failed",): failed(trace),
        ("stalled",): stalled(trace, silent_ms, length_ms(settings.stalled_after)),
        ("unverified-edits",): unverified_edits(trace, roles),
        ("loop", "polling", "error-streak"): repeats(trace, settings, roles),
        ("not-converging",): not_converging.not_converging(trace),
        ("mostly-waiting",): not_converging.mostly_waiting(trace),
    }
    needed = (finder for names, finder in finders.items() if not wanted.isdisjoint(names))
    return [found for finder in needed for found in finder if found.symptom in wanted]
