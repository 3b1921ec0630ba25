"""The workloads of the durable runtimes, and the check of what a contestant says that it did."""

import json
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from .processes import Command, SampleError, output_of
from .rounds import Sample


class Job(NamedTuple):
    """`workers` callers, `apart_ms` apart, each run a workflow, and then further ones until `seconds` have passed."""

    workflow: str
    size: int
    workers: int = 1
    seconds: float = 0
    apart_ms: int = 0


# Each workload's warm-up, and then the job that is measured.
WORKLOADS = {
    "row": (Job("steps", 50), Job("steps", 200, seconds=2)),
    "flight": (Job("steps", 2, workers=30), Job("steps", 5, workers=200, seconds=2)),
    "message": (Job("messages", 5), Job("messages", 50, seconds=1)),
    "timer": (Job("timer", 10), Job("timer", 2000, workers=50, apart_ms=50)),
}
# Some runtimes round a deadline down to a whole millisecond.
EARLIEST_MS = -2


def measure(command: Command, workloads: list[str], folder: Path, timeout: float) -> Sample:
    jobs = [job for workload in workloads for job in WORKLOADS[workload]]
    lines = output_of([*command, json.dumps([job._asdict() for job in jobs])], folder, timeout)
    outcomes = [json.loads(line) for line in lines if line.startswith("{")]
    if len(outcomes) != len(jobs):
        raise SampleError(f"reported on {len(outcomes)} of {len(jobs)} jobs")
    values = [verified(job, outcome) for job, outcome in zip(jobs, outcomes, strict=True)]
    return dict(zip(workloads, values[1::2], strict=True))


def verified(job: Job, outcome: Sample) -> list[float]:
    """A job's values: its steps a second, the ms of each round trip, or the ms by which each timer was late."""
    runs = outcome["runs"]
    if len({run["seed"] for run in runs}) != len(runs) or len(runs) < job.workers:
        raise SampleError(f"{job}: workflows are missing or repeated")
    additions, marks = (0, 2) if job.workflow == "timer" else (job.size, job.size)
    for run in runs:
        if run["result"] != run["seed"] + additions or len(run["marks"]) != marks:
            raise SampleError(f"{job}: workflow {run['seed']} gave {run['result']} after {len(run['marks'])} marks")
    if job.workflow == "steps":
        return [len(runs) * job.size / outcome["seconds"]]
    gaps = [1000 * (later - earlier) for run in runs for earlier, later in pairwise(run["marks"])]
    if job.workflow == "messages":
        return gaps
    if (earliest := min(gaps) - job.size) < EARLIEST_MS:
        raise SampleError(f"{job}: a timer fired {-earliest:.1f} ms early")
    return [gap - job.size for gap in gaps]
