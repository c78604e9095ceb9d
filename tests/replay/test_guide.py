"""The guide in `docs/replay.md` runs, and so does the example that it is about."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from integrations.model_server import ModelServer
from replay.programs import calls, says
from support import AFTERLOG, ROOT

EXAMPLE = ROOT / "examples/refund"
REPLIES = [
    calls({"order": "1042", "amount": "1,250.00"}, name="refund"),
    says("Your refund is on its way."),
]


def run_session(session, **variables):
    """Run the commands of a terminal session, and check that they print its other lines."""
    commands = "\n".join(re.findall(r"(?m)^\$ (.*)", session))
    variables["PATH"] = f"{Path(AFTERLOG).parent}:{os.environ['PATH']}"
    variables["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = variables["PYTHONDONTWRITEBYTECODE"] = "1"
    done = subprocess.run(
        ["sh", "-ec", f"exec 2>&1\n{commands}"], env=os.environ | variables, capture_output=True
    )
    for line in re.findall(r"(?m)^[^$].*", session):
        assert line in done.stdout.decode()


def test_a_bad_run_becomes_a_failing_test_and_the_fix_makes_it_pass():
    guide = (ROOT / "docs/replay.md").read_text().split("\n## ")[1]
    recording, test, failing, fix, passing = re.findall(r"(?sm)^```\w+\n(.*?)^```", guide)
    agent = Path(shutil.copy(EXAMPLE / "agent.py", "."))
    with ModelServer() as server:
        server.answers = REPLIES.copy()
        run_session(recording, OPENAI_BASE_URL=server.url, OPENAI_API_KEY="key")
    Path("test_refund.py").write_text(test)
    run_session(failing)
    agent.write_text(agent.read_text().replace(*(line[1:] for line in fix.splitlines())))
    run_session(passing)


def test_the_examples_own_recording_replays_with_no_key(cli):
    program = [sys.executable, EXAMPLE / "agent.py"]
    done = cli("replay", EXAMPLE / "bad-run.ndjson", "--strict", "--", *program)
    assert done.stdout == "Your refund is on its way.\nRefunded: {'1042': 1.0}\n"
