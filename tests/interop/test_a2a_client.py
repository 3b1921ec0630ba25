"""The A2A SDK's client, with greenroom as the server."""

import httpx
import pytest
from a2a import types
from a2a.client import A2AClientError, ClientConfig, create_client
from a2a.helpers import get_artifact_text, get_data_parts, get_message_text, new_data_message, new_text_message
from a2a.types import Role, TaskState
from a2a.utils.errors import TaskNotCancelableError, TaskNotFoundError, UnsupportedOperationError

pytestmark = pytest.mark.anyio


@pytest.fixture(params=[True, False], ids=["streamed", "blocking"])
def streaming(request):
    return request.param


@pytest.fixture
async def client(stage, streaming):
    # No connection is kept, since the server at its other end may be killed.
    async with httpx.AsyncClient(timeout=60, limits=httpx.Limits(max_keepalive_connections=0)) as http:
        yield await create_client(stage.url, ClientConfig(streaming=streaming, httpx_client=http))


def text(words, **fields):
    return new_text_message(words, role=Role.ROLE_USER, **fields)


async def outcome(events):
    """The task's id, its last status and its answer, as a stream's updates add up to them."""
    answer = ""
    async for event in events:
        if event.HasField("task"):
            task, status = event.task.id, event.task.status
            answer = "".join(get_artifact_text(artifact) for artifact in event.task.artifacts)
        elif event.HasField("status_update"):
            status = event.status_update.status
        else:
            update = event.artifact_update
            answer = answer * update.append + get_artifact_text(update.artifact)
    return task, status, answer


def send(client, message):
    return outcome(client.send_message(types.SendMessageRequest(message=message)))


async def test_a_message_sent_twice_is_one_task_that_can_be_got_and_listed(stage, client, streaming):
    x = f"a2a-1-{streaming}"
    message = text(stage.call("pay", x=x), context_id=x)
    (task, status, answer), (again, _, same) = await send(client, message), await send(client, message)
    assert (status.state, answer, same) == (TaskState.TASK_STATE_COMPLETED, f"The result is {x}.", answer)
    assert (again, stage.times_paid(x)) == (task, 1)
    assert get_artifact_text((await client.get_task(types.GetTaskRequest(id=task))).artifacts[0]) == answer
    assert [found.id for found in (await client.list_tasks(types.ListTasksRequest(context_id=x))).tasks] == [task]
    with pytest.raises(UnsupportedOperationError):
        await send(client, text("More.", task_id=task))
    with pytest.raises(TaskNotCancelableError):
        await client.cancel_task(types.CancelTaskRequest(id=task))
    with pytest.raises(TaskNotFoundError):
        await client.get_task(types.GetTaskRequest(id="unknown"))


async def test_an_approval_is_input_required_and_outlasts_a_crash(stage, client, streaming):
    x = f"a2a-2-{streaming}"
    task, status, _ = await send(client, text(stage.call("refund", x=x)))
    assert (status.state, stage.times_paid(x)) == (TaskState.TASK_STATE_INPUT_REQUIRED, 0)
    stage.crash("?now")
    reply = {"id": get_data_parts(status.message.parts)[0]["id"], "reply": {"approved": True}}
    _, status, answer = await send(client, new_data_message(reply, task_id=task, role=Role.ROLE_USER))
    assert (status.state, answer, stage.times_paid(x)) == (TaskState.TASK_STATE_COMPLETED, f"The result is {x}.", 1)


async def test_a_question_is_answered_in_words_or_its_task_is_cancelled(stage, client):
    task, status, _ = await send(client, text(stage.call("ask_user", question="Where?")))
    assert "Where?" in get_message_text(status.message)
    assert (await send(client, text("Oslo", task_id=task)))[2] == "The result is Oslo."
    task, _, _ = await send(client, text(stage.call("ask_user", question="When?")))
    assert (await client.cancel_task(types.CancelTaskRequest(id=task))).status.state == TaskState.TASK_STATE_CANCELED


@pytest.mark.parametrize("streaming", [True])
async def test_after_a_kill_in_mid_answer_the_same_message_gets_all_of_it_and_repeats_no_write(stage, client):
    message = text(stage.call("pay", x="a2a-stall"))
    events = client.send_message(types.SendMessageRequest(message=message))
    task = (await anext(events)).task.id
    watched = client.subscribe(types.SubscribeToTaskRequest(id=task))
    assert (await anext(watched)).task.status.state == TaskState.TASK_STATE_WORKING
    stage.crash()
    for cut in (events, watched):
        with pytest.raises(A2AClientError):
            [event async for event in cut]
    again, _, answer = await send(client, message)
    assert (again, answer, stage.times_paid("a2a-stall")) == (task, "The result is a2a-stall.", 1)
