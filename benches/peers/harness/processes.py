"""Runs contestants and servers so that none outlives the harness."""

import contextlib
import os
import resource
import signal
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path

Command = Sequence[str | Path]

# Contestants get no API keys and no proxies, and their tracing and telemetry are off.
ENV = {key: os.environ[key] for key in ("PATH", "HOME", "LANG") if key in os.environ} | {
    "DO_NOT_TRACK": "1",
    "LANGSMITH_TRACING": "false",
    "OTEL_SDK_DISABLED": "true",
    "PYTHONDONTWRITEBYTECODE": "1",
}


class SampleError(Exception):
    """Why a sample does not count."""


@contextlib.contextmanager
def started(command: Command, folder: Path, out: Path, err: Path) -> Iterator[subprocess.Popen[bytes]]:
    """Starts a command in a process group of its own, and kills the group afterwards."""
    with out.open("ab") as stdout, err.open("ab") as stderr:
        process = subprocess.Popen(
            command,
            cwd=folder,
            env=ENV | {"TMPDIR": str(folder)},
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=stderr,
            start_new_session=True,
        )
    try:
        yield process
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def last_words(log: Path) -> str:
    return log.read_text(errors="replace").strip()[-400:]


def output_of(command: Command, folder: Path, timeout: float) -> list[str]:
    """Runs a command to its end, and gives the lines that it printed, without the empty ones."""
    out, err = folder / "stdout", folder / "stderr"
    with started(command, folder, out, err) as process:
        try:
            code = process.wait(timeout)
        except subprocess.TimeoutExpired:
            raise SampleError(f"timed out after {timeout:g} s") from None
    if code:
        raise SampleError(f"exit {code}: {last_words(err)}")
    return [line for line in out.read_text(errors="replace").splitlines() if line]


def allow_many_connections() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 16384 if hard == resource.RLIM_INFINITY else min(hard, 16384)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
