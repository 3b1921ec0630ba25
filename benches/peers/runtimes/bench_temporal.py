"""Temporal: a client and a worker in one process, so that workflows and activities can start eagerly."""

import asyncio
from datetime import timedelta

import uvloop
from jobs import ADDRESS, add_one, drive, mark
from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.worker import PollerBehaviorAutoscaling, UnsandboxedWorkflowRunner, Worker

QUEUE = "bench"
PATIENCE = timedelta(seconds=10)
# The server's one shard takes one write at a time. With many more slots its queue times out, and it gets far slower.
SLOTS = 20


@activity.defn
async def step(seed: int, value: int) -> int:
    return add_one(seed, value)


@workflow.defn(name="steps")
class Steps:
    @workflow.run
    async def run(self, seed: int, size: int) -> int:
        value = seed
        for _ in range(size):
            value = await workflow.execute_activity(step, args=[seed, value], start_to_close_timeout=PATIENCE)
        return value


class Receiver:
    def __init__(self) -> None:
        self.inbox: asyncio.Queue[int] = asyncio.Queue()

    @workflow.signal
    def message(self, value: int) -> None:
        self.inbox.put_nowait(value)


@workflow.defn
class Answerer(Receiver):
    @workflow.run
    async def run(self, asker: str, seed: int, size: int) -> None:
        for _ in range(size):
            value = add_one(seed, await self.inbox.get())
            await workflow.get_external_workflow_handle(asker).signal("message", value)


@workflow.defn(name="messages")
class Messages(Receiver):
    @workflow.run
    async def run(self, seed: int, size: int) -> int:
        other = await workflow.start_child_workflow(Answerer.run, args=[workflow.info().workflow_id, seed, size])
        value = seed
        for _ in range(size):
            await other.signal("message", value)
            value = await self.inbox.get()
        await other
        return value


@workflow.defn(name="timer")
class Timer:
    @workflow.run
    async def run(self, seed: int, size: int) -> int:
        mark(seed, 0)
        await workflow.sleep(timedelta(milliseconds=size))
        mark(seed, 1)
        return seed


async def main() -> None:
    client = await Client.connect(ADDRESS)

    async def run(name: str, seed: int, size: int) -> int:
        handle = await client.start_workflow(
            name, args=[seed, size], id=f"run-{seed}", task_queue=QUEUE, request_eager_start=True
        )
        return int(await handle.result())

    async with Worker(
        client,
        task_queue=QUEUE,
        workflows=[Steps, Messages, Answerer, Timer],
        activities=[step],
        workflow_runner=UnsandboxedWorkflowRunner(),
        max_concurrent_workflow_tasks=SLOTS,
        max_concurrent_activities=SLOTS,
        workflow_task_poller_behavior=PollerBehaviorAutoscaling(maximum=SLOTS),
        activity_task_poller_behavior=PollerBehaviorAutoscaling(maximum=SLOTS),
    ):
        await drive(run)


uvloop.run(main())
