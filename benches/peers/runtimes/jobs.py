"""The part of a durable contestant that does not depend on its runtime. `benches/durable.rs` does the same."""

import asyncio
import itertools
import json
import sys
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable
from typing import Any

ADDRESS, JOBS = sys.argv[1:]
# Runs the workflow of this name with a seed and a size, and gives its result.
Run = Callable[[str, int, int], Awaitable[int]]

seeds = itertools.count()
marks: defaultdict[int, dict[int, float]] = defaultdict(dict)


def mark(seed: int, place: int) -> None:
    """Notes when a workflow first reached a place, which a replay may reach again."""
    marks[seed].setdefault(place, time.perf_counter())


def add_one(seed: int, value: int) -> int:
    mark(seed, value)
    return value + 1


async def take(run: Run, job: dict[str, Any]) -> None:
    results, began = {}, time.perf_counter()

    async def worker(index: int) -> None:
        await asyncio.sleep(index * job["apart_ms"] / 1000)
        while True:
            seed = next(seeds)
            results[seed] = await run(job["workflow"], seed, job["size"])
            if time.perf_counter() - began >= job["seconds"]:
                return

    await asyncio.gather(*map(worker, range(job["workers"])))
    seconds = time.perf_counter() - began
    runs = [{"seed": seed, "result": result, "marks": list(marks[seed].values())} for seed, result in results.items()]
    print(json.dumps({"seconds": seconds, "runs": runs}), flush=True)


async def drive(run: Run) -> None:
    for job in json.loads(JOBS):
        await take(run, job)
