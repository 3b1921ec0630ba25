"""DBOS: workflows that are called directly, each on a thread, with no queue."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

from dbos import DBOS, SetWorkflowID
from jobs import ADDRESS, add_one, drive, mark

step = DBOS.step()(add_one)


@DBOS.workflow()
def steps(seed: int, size: int) -> int:
    value = seed
    for _ in range(size):
        value = step(seed, value)
    return value


@DBOS.workflow()
def answerer(asker: str, seed: int, size: int) -> None:
    for _ in range(size):
        DBOS.send(asker, add_one(seed, DBOS.recv()))


@DBOS.workflow()
def messages(seed: int, size: int) -> int:
    other = DBOS.start_workflow(answerer, f"run-{seed}", seed, size)
    value = seed
    for _ in range(size):
        DBOS.send(other.workflow_id, value)
        value = DBOS.recv()
    other.get_result()
    return value


@DBOS.workflow()
def timer(seed: int, size: int) -> int:
    mark(seed, 0)
    DBOS.sleep(size / 1000)
    mark(seed, 1)
    return seed


def call(workflow: str, seed: int, size: int) -> int:
    with SetWorkflowID(f"run-{seed}"):
        return {"steps": steps, "messages": messages, "timer": timer}[workflow](seed, size)


DBOS(
    config={
        "name": "bench",
        "system_database_url": ADDRESS,
        "log_level": "WARNING",
        # SQLite has no notifications, so a receiver polls, by default once a second.
        "notification_listener_polling_interval_sec": 0.001 if ADDRESS.startswith("sqlite") else None,
    }
)
DBOS.launch()
with ThreadPoolExecutor(max_workers=256) as threads:
    asyncio.run(drive(lambda *request: asyncio.wrap_future(threads.submit(call, *request))))
DBOS.destroy()
