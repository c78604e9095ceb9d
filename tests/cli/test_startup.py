"""A command loads its own operation and no other, since imports are most of its time."""

import subprocess

import pytest
from support import python, span, write

READING = "afterlog.operations.reading."


def modules_loaded_by(*words):
    code = f"""
        import atexit, sys
        from afterlog.__main__ import main
        atexit.register(lambda: print(*sys.modules, file=sys.stderr))
        sys.argv[1:] = {list(words)}
        main()
    """
    return subprocess.run(python(code), capture_output=True, text=True).stderr.split()


@pytest.mark.parametrize("line", ["runs", "show", "search job", "events", "cost", "report", "why"])
def test_a_command_loads_only_its_own_operation(store_path, line):
    write(store_path, span(1, "job", 0, 5))
    name, *words = line.split()
    loaded = modules_loaded_by(name, *words)
    assert [module for module in loaded if module.startswith(READING)] == [READING + name]
    assert ("afterlog.analysis.symptoms" in loaded) == (name == "why")
    assert ("afterlog.analysis.report" in loaded) == (name == "report")


def test_recording_an_event_loads_no_operation():
    loaded = modules_loaded_by("emit", "gate.approved")
    assert "afterlog.cli.commands.emit" in loaded
    assert "afterlog.operations" not in loaded
