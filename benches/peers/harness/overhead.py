"""One sample of a framework's overhead: a contestant under the meter, against a mock of its own."""

import json
import os
import subprocess
import tempfile
from pathlib import Path

from .install import CACHE, PEERS
from .processes import Command, SampleError, last_words, output_of
from .rounds import Sample

MOCK, METER = PEERS / "mock", PEERS / "meter"


def measure(command: Command, workload: str, runs: int, concurrency: int, timeout: float) -> Sample:
    with subprocess.Popen([MOCK], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as mock:
        assert mock.stdout
        flags = ["--url", mock.stdout.readline().strip(), "--model", workload]
        flags += ["--runs", str(runs), "--concurrency", str(concurrency)]
        sample = metered([*command, *flags], timeout)
        sample |= json.loads(mock.communicate()[0]) | {"runs": runs, "concurrency": concurrency}
    verify(sample, workload)
    return sample


def metered(command: Command, timeout: float) -> Sample:
    # Not in /tmp, which may be in memory, where a sync costs nothing.
    with tempfile.TemporaryDirectory(dir=CACHE) as folder:
        *printed, usage = output_of([METER, *command], Path(folder), timeout)
        sample: Sample = json.loads(usage)
        if code := os.waitstatus_to_exitcode(sample.pop("status")):
            sample["exit"] = f"exit {code}: {last_words(Path(folder, 'stderr'))}"
    return sample | {"printed": printed[-1] if printed else ""}


def verify(sample: Sample, workload: str) -> None:
    live, concurrency = sample["peak_live"], sample["concurrency"]
    if sample["first_error"]:
        raise SampleError(f"mock: {sample['first_error']}")
    if "exit" in sample:
        raise SampleError(sample["exit"])
    if sample["completed"] != sample["runs"]:
        raise SampleError(f"completed {sample['completed']} of {sample['runs']} runs")
    if sample["printed"] != str(sample["answer_bytes"]):
        raise SampleError(f"printed {sample['printed']!r}, expected {sample['answer_bytes']}")
    if live > concurrency or (workload == "crowd" and live < 0.9 * concurrency):
        raise SampleError(f"{live} runs were live at once, asked for {concurrency}")
