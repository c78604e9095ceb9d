"""Shared benchmark code: a clean environment, peer installation, timing and Markdown tables.

Other tools ("peers") are installed on first use, into `.venv-NAME` folders in the checkout or in
the folder that AFTERLOG_BENCH_PEERS names.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PEERS = Path(os.environ.get("AFTERLOG_BENCH_PEERS", ROOT)).resolve()
AFTERLOG = str(Path(sys.executable).with_name("afterlog"))
PEER_SETTINGS = {
    "DO_NOT_TRACK": "1",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "AGENTSVIEW_TELEMETRY_ENABLED": "0",
    "AGENTSVIEW_DISABLE_UPDATE_CHECK": "1",
    "AGENTSVIEW_NO_DAEMON": "1",
}
"""Variables that turn off the peers' telemetry, downloads and background processes."""
_ORIGINAL_ENVIRON = dict(os.environ)


@contextmanager
def sandbox() -> Iterator[Path]:
    """Clear the environment, and yield an empty working folder that is HOME and holds `store`."""
    environ, cwd = dict(os.environ), os.getcwd()
    with tempfile.TemporaryDirectory(prefix="afterlog-bench-") as folder:
        os.environ.clear()
        os.environ.update(PEER_SETTINGS, PATH=environ["PATH"], LANG="C.UTF-8", HOME=folder)
        os.environ["AFTERLOG_DIR"] = f"{folder}/store"
        os.chdir(folder)
        try:
            yield Path(folder)
        finally:
            os.chdir(cwd)
            os.environ.clear()
            os.environ.update(environ)


def peer_environment(name: str, *requirements: str) -> Path:
    """Return the virtual environment of one peer, installing it on first use."""
    folder = PEERS / f".venv-{name}"
    if not (folder / "installed").exists():
        uv = str(Path(sys.executable).with_name("uv"))
        for arguments in (
            ["venv", "--clear", "--python", sys.executable, str(folder)],
            ["pip", "install", "--python", str(folder / "bin" / "python"), *requirements],
        ):
            subprocess.run([uv, "--quiet", *arguments], check=True, env=_ORIGINAL_ENVIRON)
        (folder / "installed").touch()
    return folder


def offline(command: Sequence[object]) -> list[str]:
    """Wrap a command so that it runs in a network namespace that has only loopback."""
    with_loopback = ["sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    return ["unshare", "--map-root-user", "--net", *with_loopback, *map(str, command)]


def command_job(*command: object) -> Callable[[], subprocess.CompletedProcess[bytes]]:
    """Return a function that runs the command, captures its output and raises if it fails."""
    arguments = [str(argument) for argument in command]
    return lambda: subprocess.run(arguments, check=True, capture_output=True)


PYTHON_PASS = command_job(sys.executable, "-c", "pass")


def elapsed(job: Callable[[], object]) -> float:
    """Run a job once and return its wall time in seconds."""
    started = time.perf_counter()
    job()
    return time.perf_counter() - started


def medians(jobs: Mapping[str, Callable[[], object]], rounds: int = 7) -> dict[str, float]:
    """Return each job's median seconds. The jobs alternate, so other load affects all alike."""
    times: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(rounds):
        for name, job in jobs.items():
            times[name].append(elapsed(job))
    return {name: statistics.median(seconds) for name, seconds in times.items()}


def warm_command_row(
    label: str,
    arguments: Sequence[str],
    *,
    prepare: Callable[[], object] = lambda: None,
    rounds: int = 5,
) -> None:
    """Print the median time of an afterlog command, as a multiple of `python -c pass`.

    The first call may build indexes and caches, so it is reported separately. `prepare` runs
    before each later call and is not timed.
    """
    job = command_job(AFTERLOG, *arguments)
    first_call = elapsed(job)
    times = medians({"prepare": prepare, "afterlog": job, "python": PYTHON_PASS}, rounds)
    row(
        label,
        f"{times['afterlog'] * 1000:,.0f} ms (first call {first_call:.2f} s)",
        f"`python -c pass` {times['python'] * 1000:.1f} ms",
        f"{times['afterlog'] / times['python']:.0f}x",
    )


def folder_bytes(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def heading(title: str) -> None:
    print(f"\n### {title}\n\n| Work | afterlog | Compared with | Ratio |\n|---|---|---|---|")


def row(work: str, ours: str, baseline: str = "", ratio: str = "") -> None:
    print(f"| {work} | {ours} | {baseline} | {ratio} |", flush=True)
