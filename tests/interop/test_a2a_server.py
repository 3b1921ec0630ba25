"""The A2A SDK's server, as a remote worker of greenroom's."""

import asyncio
import os
import threading
from urllib.parse import urlsplit

import openai
import pytest
import uvicorn
from a2a import types
from a2a.helpers import new_task_from_user_message, new_text_part
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from starlette.applications import Starlette


class Lawyer(AgentExecutor):
    """Asks a question if it is told `ask`, works on `slow ...` until it is released, and answers in two pieces."""

    def __init__(self):
        self.heard, self.cancelled, self.released = [], [], set()

    async def execute(self, context, events):
        said, task = context.get_user_input(), TaskUpdater(events, context.task_id, context.context_id)
        self.heard.append(said)
        if not context.current_task:
            await events.enqueue_event(new_task_from_user_message(context.message))
        if said == "ask":
            return await task.requires_input(task.new_agent_message([new_text_part("Under which law?")]))
        await task.start_work()
        while said.startswith("slow") and said not in self.released:
            await asyncio.sleep(0.05)
        await task.add_artifact([new_text_part("reviewed ")], artifact_id="review")
        await task.add_artifact([new_text_part(said)], artifact_id="review", append=True, last_chunk=True)
        await task.complete()

    async def cancel(self, context, events):
        self.cancelled.append(context.task_id)
        await TaskUpdater(events, context.task_id, context.context_id).cancel()


@pytest.fixture(scope="module")
def lawyer():
    url, agent = os.environ["REMOTE_URL"], Lawyer()
    card = types.AgentCard(
        name="legal",
        description="Reviews contracts",
        version="1",
        supported_interfaces=[types.AgentInterface(url=f"{url}/", protocol_binding="JSONRPC", protocol_version="1.0")],
        capabilities=types.AgentCapabilities(streaming=True),
        default_input_modes=["text/plain"],
        default_output_modes=["text/plain"],
        skills=[types.AgentSkill(id="review", name="Review", description="Reviews a contract", tags=["law"])],
    )
    handler = DefaultRequestHandler(agent, InMemoryTaskStore(), card)
    app = Starlette(routes=create_agent_card_routes(card) + create_jsonrpc_routes(handler, "/"))
    config = uvicorn.Config(app, host="127.0.0.1", port=urlsplit(url).port, log_level="warning")
    server, listener = uvicorn.Server(config), config.bind_socket()
    listener.listen()
    thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
    thread.start()
    yield agent
    server.should_exit = True
    thread.join()


def delegate(stage, session, task):
    stage.api(f"sessions/{session}/runs", {"input": stage.call("legal", task=task)})


def test_an_answer_that_comes_in_pieces_reaches_a_stream_whole(stage, lawyer):
    client = openai.OpenAI(base_url=f"{stage.url}/v1", api_key="none")
    messages = [{"role": "user", "content": stage.call("legal", task="lease")}]
    with client.chat.completions.stream(model="lead", messages=messages) as stream:
        assert stream.get_final_completion().choices[0].message.content.endswith("\nreviewed lease.")


def test_input_required_is_a_question_that_outlasts_a_crash(stage, lawyer):
    delegate(stage, "question", "ask")
    (pending,) = stage.reaches("question", "waiting")["pending"]
    assert "Under which law?" in pending["reason"]
    stage.crash("?now")
    stage.api(f"sessions/question/results/{pending['call']}", {"output": "Danish"})
    assert stage.reaches("question", "completed")["output"].endswith("\nreviewed Danish.")
    assert (lawyer.heard.count("ask"), lawyer.heard.count("Danish")) == (1, 1)


def test_a_task_is_picked_up_after_a_kill_and_not_started_twice(stage, lawyer):
    delegate(stage, "kill", "slow sale")
    stage.reaches("kill", "sleeping")
    stage.crash("?now")
    lawyer.released.add("slow sale")
    assert stage.reaches("kill", "completed")["output"].endswith("\nreviewed slow sale.")
    assert lawyer.heard.count("slow sale") == 1


def test_cancelling_the_run_cancels_the_task(stage, lawyer):
    delegate(stage, "cancel", "slow merger")
    stage.reaches("cancel", "sleeping")
    stage.api("sessions/cancel/cancel", {})
    assert len(stage.until(lambda: lawyer.cancelled)) == 1
