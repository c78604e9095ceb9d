"""A symptom is added by adding its module, here to a copy of the package."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import afterlog
from afterlog.analysis.symptoms import SYMPTOM_NAMES, SYMPTOM_TYPES

MODULE = """
from afterlog.analysis.symptoms._base import SymptomType, Threshold

_MAX_SPANS = Threshold("max_spans", int, 100)


def _find(context):
    if len(context.trace.spans) > context.threshold(_MAX_SPANS):
        yield SYMPTOM.report("The run has too many spans.", [context.trace.root])


SYMPTOM = SymptomType(
    name="sprawl",
    rank=15,
    description="The run has very many spans.",
    find=_find,
    thresholds=(_MAX_SPANS,),
    on_by_default=False,
)
"""


@pytest.fixture
def run_with_new_symptom(store, tmp_path):
    package = shutil.copytree(Path(afterlog.__file__).parent, tmp_path / "copy" / "afterlog")
    (package / "analysis" / "symptoms" / "sprawl.py").write_text(MODULE)
    environ = os.environ | {"PYTHONPATH": str(package.parent), "AFTERLOG_DIR": str(store.path)}

    def run(settings, *words):
        Path("afterlog.toml").write_text(settings)
        command = [sys.executable, "-m", "afterlog", *words]
        return subprocess.run(command, env=environ, capture_output=True, text=True)

    return run


def test_one_module_adds_a_symptom_to_why_check_the_settings_and_help(script, run_with_new_symptom):
    run = run_with_new_symptom
    script.bash("ls")
    script.save(status="error")

    def names(settings):
        lines = run(settings, "why", "--json").stdout.splitlines()
        return [json.loads(line)["symptom"] for line in lines]

    low = "[symptoms]\nmax_spans = 1\n"
    assert names(low) == ["failed"]
    assert names(low + 'enable = ["sprawl"]') == ["sprawl", "failed"]
    assert names(low + 'enable = ["sprawl"]\nignore = ["sprawl"]') == ["failed"]
    assert names('[symptoms]\nenable = ["sprawl"]') == ["failed"]
    assert "too many spans" in run(low + '[[check]]\nno_symptoms = "sprawl"', "check").stdout
    any_symptom = run(low + "[[check]]\nno_symptoms = true", "check").stdout
    assert "The run failed" in any_symptom
    assert "sprawl" not in any_symptom
    assert "`max_spans`" in run("[symptoms]\nmax_span = 1", "why").stderr
    assert "crashed, sprawl, failed" in run('[symptoms]\nenable = ["x"]', "why").stderr
    assert "sprawl" in run("", "why", "--help").stdout


def test_symptoms_have_distinct_names_and_ranks():
    assert len(set(SYMPTOM_NAMES)) == len({kind.rank for kind in SYMPTOM_TYPES})
    assert len(set(SYMPTOM_NAMES)) == len(SYMPTOM_TYPES)


def test_the_manual_describes_each_symptom_and_threshold():
    pages = (Path(__file__).parents[2] / "docs").glob("*.md")
    manual = "".join(page.read_text() for page in pages)
    for kind in SYMPTOM_TYPES:
        assert f"`{kind.name}`" in manual
        assert all(threshold.key in manual for threshold in kind.thresholds)
