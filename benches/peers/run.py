#!/usr/bin/env python3
"""Measures what greenroom and other agent frameworks cost on top of the model. See README.md."""

import argparse
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from typing import NamedTuple

from harness import install, overhead, rounds
from harness.rounds import Results, Sample
from harness.tables import number, show, spread


class Contestant(NamedTuple):
    program: Path
    arguments: tuple[str, ...] = ()
    venv: str | None = None


def python_peer(venv: str, *flags: str) -> Contestant:
    script = install.ROOT / f"frameworks/bench_{venv.replace('-', '_')}.py"
    return Contestant(install.python(venv), (str(script), *flags), venv)


GREENROOM = install.EXAMPLES / "peerbench"
CONTESTANTS = {
    "floor": Contestant(install.PEERS / "floor"),
    "rig": Contestant(install.PEERS / "bench-rig"),
    "autoagents": Contestant(install.PEERS / "bench-autoagents"),
    **{f"greenroom-{store}": Contestant(GREENROOM, ("--store", store)) for store in ("memory", "sqlite", "sled")},
    "pydantic-ai": python_peer("pydantic-ai"),
    "langgraph": python_peer("langgraph"),
    "langgraph-sqlite": python_peer("langgraph", "--sqlite"),
}

# Runs and concurrency at full size, and then scaled down for the Python peers.
WORKLOADS = {
    "start": ((1, 1), (1, 1)),
    "loop": ((1000, 50), (50, 50)),
    "long": ((10, 1), (1, 1)),
    "stream": ((200, 10), (10, 10)),
    "crowd": ((5000, 5000), (250, 250)),
    "fanout": ((5, 1), (5, 1)),
}
DELTAS = 2000


def turn_cpu_ms(sample: Sample, start: Sample) -> float:
    return float(1000 * (sample["cpu_s"] - start["cpu_s"]) / sample["turns"])


# Each column's workload, and its figure for a sample, given the contestant's median `start`.
COLUMNS: dict[str, tuple[str, Callable[[Sample, Sample], float]]] = {
    "loop, CPU ms a turn": ("loop", turn_cpu_ms),
    "long, CPU ms a turn": ("long", turn_cpu_ms),
    "stream, CPU µs a delta": ("stream", lambda sample, start: 1000 * turn_cpu_ms(sample, start) / DELTAS),
    "crowd, KiB a run": ("crowd", lambda sample, start: (sample["rss_kib"] - start["rss_kib"]) / sample["runs"]),
    "fanout, wall ms": ("fanout", lambda sample, _: 1000 * sample["median_run_s"]),
    "start, CPU ms": ("start", lambda sample, _: 1000 * sample["cpu_s"]),
    "start, MiB": ("start", lambda sample, _: sample["rss_kib"] / 1024),
}
LOOP, LONG, STREAM, CROWD, *_ = COLUMNS

# The most that greenroom on a store should cost, as a share of a peer's figure.
TARGETS = [
    (LOOP, "sqlite", "autoagents", 0.8),
    (LONG, "sqlite", "autoagents", 0.55),
    (LOOP, "sled", "rig", 0.55),
    (LOOP, "memory", "autoagents", 0.65),
    *((column, store, "autoagents", 1.0) for column in (STREAM, CROWD) for store in ("memory", "sqlite", "sled")),
]


def figures(results: dict[str, Results], column: str, name: str) -> list[float]:
    """A contestant's figure in each round, or none if it was not measured or ever failed."""
    workload, figure = COLUMNS[column]
    samples, starts = results.get(workload, {}).get(name), results["start"].get(name)
    if not samples or not starts or rounds.first_error(samples + starts):
        return []
    start = {key: median(sample[key] for sample in starts) for key in ("cpu_s", "rss_kib")}
    return [figure(sample, start) for sample in samples]


def report(results: dict[str, Results]) -> None:
    columns = [column for column, (workload, _) in COLUMNS.items() if workload in results]
    cells = {name: [figures(results, column, name) for column in columns] for name in results["start"]}
    medians = [[name, *(number(median(cell) if cell else None) for cell in row)] for name, row in cells.items()]
    show(["Median", *columns], medians)
    show(["Range", *columns], [[name, *map(spread, row)] for name, row in cells.items()])

    rows = []
    for column, store, peer, most in TARGETS:
        ours, theirs = figures(results, column, f"greenroom-{store}"), figures(results, column, peer)
        if ours and theirs:
            ratio, each = median(ours) / median(theirs), [a / b for a, b in zip(ours, theirs, strict=True)]
            verdict = "met" if ratio <= most else "missed"
            rows.append([column, store, peer, number(ratio), spread(each), number(most), verdict])
    show(["Figure", "greenroom on", "Against", "Ratio of medians", "In single rounds", "At most", "Target"], rows)


def measure(args: argparse.Namespace, workload: str, name: str) -> Sample:
    program, arguments, venv = CONTESTANTS[name]
    runs, concurrency = WORKLOADS[workload][1 if venv and not args.full else 0]
    return overhead.measure([program, *arguments], workload, runs, concurrency, args.timeout)


def main() -> int:
    cli = rounds.options(__doc__, CONTESTANTS, WORKLOADS)
    cli.add_argument("--full", action="store_true", help="do not scale down the Python peers")
    cli.set_defaults(rounds=11, only=",".join(name for name, entry in CONTESTANTS.items() if not entry.venv))
    args = cli.parse_args()

    chosen = [CONTESTANTS[name] for name in args.only]
    if not args.no_build:
        install.build_peers()
        if any(contestant.program == GREENROOM for contestant in chosen):
            install.build_greenroom(GREENROOM.name)
    for venv in {contestant.venv for contestant in chosen if contestant.venv}:
        install.venv(venv)
    install.require(overhead.MOCK, overhead.METER, *{contestant.program for contestant in chosen})

    rounds.prepare()
    results: dict[str, Results] = {
        workload: {name: [] for name in args.only} for workload in ["start", *args.workloads]
    }
    for index in range(args.rounds):
        for workload, samples in results.items():
            rounds.take_round(index, f"{workload}, ", samples, partial(measure, args, workload))
        rounds.save(args.json, results)
    report(results)
    failures = [line for workload, samples in results.items() for line in rounds.failures(f"{workload}, ", samples)]
    print(*failures, sep="\n")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
