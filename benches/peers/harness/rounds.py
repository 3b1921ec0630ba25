"""The options of a benchmark, and its interleaved rounds."""

import argparse
import json
import os
import platform
import signal
import sys
import time
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any

from .processes import SampleError, allow_many_connections

Sample = dict[str, Any]
# A contestant's samples, one for each round. A sample that failed has only an "error".
Results = dict[str, list[Sample]]


def some_of(known: Collection[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        names = list(known) if text == "all" else text.split(",")
        if unknown := set(names) - set(known):
            raise argparse.ArgumentTypeError(f"unknown: {', '.join(sorted(unknown))}; choose from {', '.join(known)}")
        return [name for name in known if name in names]

    return parse


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def options(about: str | None, contestants: Collection[str], workloads: Collection[str]) -> argparse.ArgumentParser:
    cli = argparse.ArgumentParser(description=about, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    for flag, known in (("--only", contestants), ("--workloads", workloads)):
        about_flag = f"all, or some of {', '.join(known)}, with commas between"
        cli.add_argument(flag, metavar="NAMES", type=some_of(known), default="all", help=about_flag)
    cli.add_argument("--rounds", type=positive, default=3, help="samples for each figure")
    cli.add_argument("--timeout", type=positive, default=300, help="seconds for each sample")
    cli.add_argument("--no-build", action="store_true", help="use the Rust programs as they are")
    cli.add_argument("--json", metavar="FILE", type=Path, help="save every sample")
    return cli


def take_round(index: int, label: str, results: Results, measure: Callable[[str], Sample]) -> None:
    """Adds a sample for each contestant. Every other round takes them in reverse, so that none is always first."""
    for name in list(results)[:: -1 if index % 2 else 1]:
        began = time.monotonic()
        try:
            sample = measure(name)
        except SampleError as error:
            sample = {"error": str(error)}
        results[name].append(sample | {"load": os.getloadavg()[0]})
        outcome = sample.get("error", f"{time.monotonic() - began:.1f} s")
        print(f"round {index + 1}, {label}{name}: {outcome}", file=sys.stderr)


def prepare() -> None:
    allow_many_connections()
    # An exception unwinds, and so stops the servers, where the default action would leave them running.
    signal.signal(signal.SIGTERM, signal.default_int_handler)


def save(path: Path | None, results: object) -> None:
    if path:
        machine = {"arch": platform.machine(), "cpus": os.cpu_count(), "python": platform.python_version()}
        path.write_text(json.dumps({"machine": machine, "results": results}))


def first_error(samples: Sequence[Sample]) -> str | None:
    return next((sample["error"] for sample in samples if "error" in sample), None)


def failures(label: str, results: Results) -> list[str]:
    return [f"- FAIL {label}{name}: {error}" for name, samples in results.items() if (error := first_error(samples))]
