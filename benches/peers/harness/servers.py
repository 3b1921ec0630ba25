"""The servers of the durable peers. Each starts on an empty folder, and gives the address for its SDK."""

import contextlib
import os
import shutil
import signal
import socket
import sqlite3
import subprocess
import sys
import time
import urllib.request
from collections.abc import Callable, Iterator
from pathlib import Path

from .install import POSTGRES, RESTATE, TEMPORAL
from .processes import Command, SampleError, last_words, output_of, started

HOST = "127.0.0.1"
PATIENCE = 120
ISOLATED = "PEERBENCH_ISOLATED"


def isolate() -> None:
    """Starts this program again in a network that has only loopback, where every port is free."""
    if ISOLATED not in os.environ:
        rights = [] if os.getuid() == 0 else ["--map-current-user", "--keep-caps"]
        command = ["unshare", "--net", *rights, sys.executable, *sys.argv, "--no-build"]
        os.execvpe(command[0], command, os.environ | {ISOLATED: "1"})
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)


@contextlib.contextmanager
def serving(command: Command, folder: Path, probe: Callable[[], object]) -> Iterator[None]:
    """Runs a server, which is ready once `probe` stops failing."""
    log, deadline = folder / "server.log", time.monotonic() + PATIENCE
    with started(command, folder, log, log) as server:
        while True:
            with contextlib.suppress(OSError, subprocess.CalledProcessError):
                probe()
                break
            if server.poll() is not None or time.monotonic() > deadline:
                raise SampleError(f"the server did not start: {last_words(log)}")
            time.sleep(0.1)
        try:
            yield
        finally:
            server.send_signal(signal.SIGINT)
            with contextlib.suppress(subprocess.TimeoutExpired):
                server.wait(2)


@contextlib.contextmanager
def sqlite(folder: Path) -> Iterator[str]:
    # A write-ahead log takes one sync for a commit, where SQLite's default journal takes several.
    with contextlib.closing(sqlite3.connect(folder / "state.db")) as database:
        database.execute("PRAGMA journal_mode=WAL")
    yield f"sqlite:///{folder}/state.db"


@contextlib.contextmanager
def postgres(folder: Path) -> Iterator[str]:
    as_owner = []
    # The server refuses to run as root.
    if os.getuid() == 0:
        shutil.chown(folder, "nobody")
        as_owner = ["setpriv", "--reuid=nobody", "--regid=65534", "--clear-groups"]
    flags = ["-D", "data", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--locale=C", "--no-sync"]
    output_of([*as_owner, POSTGRES / "initdb", *flags], folder, PATIENCE)
    os.sync()

    def probe() -> None:
        subprocess.run([POSTGRES / "pg_isready", "--quiet", "--host", HOST, "--port", "5432"], check=True)

    with serving([*as_owner, POSTGRES / "postgres", "-D", "data", "-h", HOST, "-k", ""], folder, probe):
        yield f"postgresql://postgres@{HOST}:5432/bench"


@contextlib.contextmanager
def restate(folder: Path) -> Iterator[str]:
    def probe() -> None:
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        for url in (f"http://{HOST}:9070/health", f"http://{HOST}:8080/restate/health"):
            direct.open(url, timeout=5).close()

    flags = ["--bind-ip", HOST, "--advertised-host", HOST, "--listen-mode", "tcp", "--log-filter", "warn", "--no-logo"]
    with serving([RESTATE, *flags], folder, probe):
        yield HOST


@contextlib.contextmanager
def temporal(folder: Path) -> Iterator[str]:
    flags = ["--headless", "--ip", HOST, "--db-filename", "state.db", "--log-level", "error"]
    flags += ["--sqlite-pragma", "journal_mode=WAL", "--sqlite-pragma", "synchronous=FULL"]
    settings = [
        "system.enableActivityEagerExecution=true",
        "system.enableEagerWorkflowStart=true",
        # The development server has one shard, and by default a shard looks for new tasks only 20 times a second.
        "history.transferProcessorMaxPollRPS=10000",
        "history.timerProcessorMaxPollRPS=10000",
    ]
    flags += [f"--dynamic-config-value={setting}" for setting in settings]
    command: Command = [TEMPORAL, "server", "start-dev", *flags]
    with serving(command, folder, lambda: socket.create_connection((HOST, 7233)).close()):
        yield f"{HOST}:7233"
