#!/usr/bin/env python3
"""Measures the steps, messages and timers of greenroom and other durable runtimes. See README.md."""

import argparse
import contextlib
import math
import os
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from typing import NamedTuple

from harness import durability, install, rounds, servers
from harness.processes import Command
from harness.rounds import Results, Sample
from harness.tables import number, show, spread


class Peer(NamedTuple):
    sdk: str
    server: Callable[[Path], contextlib.AbstractContextManager[str]]
    install_server: Callable[[], None] | None = None


GREENROOM = install.EXAMPLES / "durable"
# greenroom's contestants, each with the effect of its steps.
EFFECTS = {"greenroom": "idempotent", "greenroom-writes": "write"}
PEERS = {
    "dbos-postgres": Peer("dbos", servers.postgres, install.postgres),
    "dbos-sqlite": Peer("dbos", servers.sqlite),
    "restate": Peer("restate", servers.restate, install.restate),
    "temporal": Peer("temporal", servers.temporal, install.temporal),
}


def p99(values: list[float]) -> float:
    return sorted(values)[math.ceil(0.99 * len(values)) - 1]


class Column(NamedTuple):
    heading: str
    workload: str
    summary: Callable[[list[float]], float] = median
    best: Callable[[list[float]], float] = min
    # How many times the best peer's figure greenroom aims for.
    target: float | None = None


COLUMNS = [
    Column("In a row, steps a second", "row", best=max, target=5),
    Column("In flight, steps a second", "flight", best=max, target=20),
    Column("There and back, median ms", "message"),
    Column("Timer late, median ms", "timer"),
    Column("Timer late, p99 ms", "timer", p99),
]


def report(results: Results, workloads: list[str]) -> None:
    columns = [column for column in COLUMNS if column.workload in workloads]
    passed = {name: samples for name, samples in results.items() if not rounds.first_error(samples)}

    def figure(column: Column, name: str) -> float:
        return column.summary([value for sample in passed[name] for value in sample[column.workload]])

    def each_round(column: Column, name: str) -> str:
        return spread([column.summary(sample[column.workload]) for sample in passed[name]])

    headings = [column.heading for column in columns]
    show(["All rounds", *headings], [[name, *(number(figure(column, name)) for column in columns)] for name in passed])
    show(["Range", *headings], [[name, *(each_round(column, name) for column in columns)] for name in passed])

    rows, peers = [], [name for name in results if name in PEERS]
    # The peer that failed might have been the best.
    for column in columns if peers and set(peers) <= set(passed) else []:
        theirs = {figure(column, peer): peer for peer in peers}
        best = column.best(list(theirs))
        for name in (name for name in passed if name in EFFECTS):
            ratio = figure(column, name) / best
            verdict = "-" if column.target is None else "met" if ratio >= column.target else "missed"
            rows.append([column.heading, name, theirs[best], number(ratio), number(column.target), verdict])
    show(["Figure", "Of", "Best peer", "Ratio", "At least", "Target"], rows)


def measure(args: argparse.Namespace, name: str) -> Sample:
    with tempfile.TemporaryDirectory(
        prefix="peerbench-", dir=args.data.resolve(), ignore_cleanup_errors=True
    ) as scratch:
        folder = Path(scratch)
        # What the last contestant left unwritten would slow this one's syncs.
        os.sync()
        if name in EFFECTS:
            return durability.measure([GREENROOM, EFFECTS[name]], args.workloads, folder, args.timeout)
        sdk, server, _ = PEERS[name]
        with server(folder) as address:
            command: Command = [install.python(sdk), install.ROOT / f"runtimes/bench_{sdk}.py", address]
            return durability.measure(command, args.workloads, folder, args.timeout)


def main() -> int:
    cli = rounds.options(__doc__, [*EFFECTS, *PEERS], durability.WORKLOADS)
    cli.add_argument("--data", metavar="FOLDER", type=Path, default="/var/tmp", help="a folder on the disk to measure")
    args = cli.parse_args()

    if EFFECTS.keys() & args.only:
        if not args.no_build:
            install.build_greenroom(GREENROOM.name)
        install.require(GREENROOM)
    for peer in (PEERS[name] for name in args.only if name in PEERS):
        install.venv(peer.sdk)
        if peer.install_server:
            peer.install_server()

    servers.isolate()
    rounds.prepare()
    results: Results = {name: [] for name in args.only}
    for index in range(args.rounds):
        rounds.take_round(index, "", results, partial(measure, args))
        rounds.save(args.json, results)
    report(results, args.workloads)
    failures = rounds.failures("", results)
    print(*failures, sep="\n")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
