"""Restate: a service for steps and timers, and two virtual objects for messages, served over HTTP/2."""

import asyncio
import contextlib
import signal
from datetime import timedelta

import aiohttp
import restate
import uvloop
from jobs import ADDRESS, add_one, drive, mark

PORT = 9080
service, asker, answerer = restate.Service("bench"), restate.VirtualObject("asker"), restate.VirtualObject("answerer")


@service.handler()
async def steps(ctx: restate.Context, request: list[int]) -> int:
    seed, size = request

    # A plain function would be sent to a thread.
    async def step(value: int) -> int:
        return add_one(seed, value)

    value = seed
    for _ in range(size):
        value = await ctx.run_typed("step", step, value=value)
    return value


@answerer.handler()
async def answer(ctx: restate.ObjectContext, value: int) -> int:
    return add_one(int(ctx.key()), value)


@asker.handler()
async def messages(ctx: restate.ObjectContext, request: list[int]) -> int:
    value, size = request
    for _ in range(size):
        value = await ctx.object_call(answer, key=ctx.key(), arg=value)
    return value


@service.handler()
async def timer(ctx: restate.Context, request: list[int]) -> int:
    seed, size = request
    mark(seed, 0)
    await ctx.sleep(timedelta(milliseconds=size))
    mark(seed, 1)
    return seed


async def main() -> None:
    serving = asyncio.create_task(restate.serve(restate.app([service, asker, answerer]), host=ADDRESS, port=PORT))
    while not serving.done():
        await asyncio.sleep(0.05)
        with contextlib.suppress(ConnectionRefusedError):
            _, writer = await asyncio.open_connection(ADDRESS, PORT)
            writer.close()
            break

    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0), raise_for_status=True) as http:

        async def run(workflow: str, seed: int, size: int) -> int:
            target = f"asker/{seed}" if workflow == "messages" else "bench"
            async with http.post(f"http://{ADDRESS}:8080/{target}/{workflow}", json=[seed, size]) as response:
                return int(await response.json())

        async with http.post(f"http://{ADDRESS}:9070/deployments", json={"uri": f"http://{ADDRESS}:{PORT}"}):
            await drive(run)
    # A signal is the only way to ask `restate.serve` to stop.
    signal.raise_signal(signal.SIGINT)
    await serving


uvloop.run(main())
