"""OpenAI's own client."""

from concurrent.futures import ThreadPoolExecutor

import openai
import pydantic
import pytest


@pytest.fixture
def client(stage):
    # Enough tries to outlast a restart on a slow machine.
    return openai.OpenAI(base_url=f"{stage.url}/v1", api_key="none", max_retries=8)


def chat(text):
    return {"model": "lead", "messages": [{"role": "user", "content": text}]}


def test_agents_are_models(client):
    assert {"lead", "cashier"} <= {model.id for model in client.models.list()}
    assert client.models.retrieve("lead").id == "lead"
    with pytest.raises(openai.NotFoundError):
        client.chat.completions.create(**chat("Hello.") | {"model": "nobody"})


def test_a_stream_has_the_text_and_the_usage_and_no_calls(stage, client):
    request = chat(stage.call("pay", x="openai-1"))
    with client.chat.completions.stream(**request, stream_options={"include_usage": True}) as stream:
        completion = stream.get_final_completion()
    (choice,) = completion.choices
    assert choice.message.content == "One moment.\n\nThe result is openai-1."
    assert choice.finish_reason == "stop" and not choice.message.tool_calls and completion.usage is not None


def test_the_same_request_made_again_is_a_new_run(stage, client):
    with ThreadPoolExecutor() as pool:
        answers = pool.map(lambda _: client.chat.completions.create(**chat(stage.call("pay", x="openai-2"))), range(4))
    assert len({answer.id for answer in answers}) == stage.times_paid("openai-2") == 4


def test_a_typed_answer(client):
    class Place(pydantic.BaseModel):
        city: str

    answer = client.chat.completions.parse(**chat('{"city":"Oslo"}'), response_format=Place)
    assert answer.choices[0].message.parsed == Place(city="Oslo")


def test_a_call_that_needs_approval_is_named_and_its_answer_can_be_fetched(stage, client):
    request = chat(stage.call("refund", x="openai-3")) | {"extra_headers": {"Idempotency-Key": "order-3"}}
    response = client.chat.completions.with_raw_response.create(**request)
    assert "needs approval" in response.parse().choices[0].message.content and not stage.times_paid("openai-3")
    session = f"sessions/{response.headers['x-session-id']}"
    stage.api(f"{session}/approvals/{stage.api(session)['pending'][0]['call']}", {"approved": True})
    assert client.chat.completions.create(**request).choices[0].message.content == "The result is openai-3."
    assert stage.times_paid("openai-3") == 1


def test_the_clients_own_retry_after_a_kill_gets_the_answer_and_repeats_no_write(stage, client):
    with ThreadPoolExecutor() as pool:
        crashed = pool.submit(stage.crash)
        response = client.chat.completions.with_raw_response.create(**chat(stage.call("pay", x="openai-stall")))
    crashed.result()
    assert response.retries_taken > 0 and response.parse().choices[0].message.content == "The result is openai-stall."
    assert stage.times_paid("openai-stall") == 1


def test_a_stream_that_a_kill_cuts_raises_and_is_asked_for_again_by_its_key(stage, client):
    request = chat(stage.call("pay", x="openai-stall-2")) | {"stream": True, "extra_headers": {"Idempotency-Key": "k"}}
    stream = client.chat.completions.create(**request)
    stage.crash()
    with pytest.raises(Exception, match="onnection"):
        list(stream)
    text = "".join(chunk.choices[0].delta.content or "" for chunk in client.chat.completions.create(**request))
    assert text == "One moment.\n\nThe result is openai-stall-2." and stage.times_paid("openai-stall-2") == 1


def test_a_failed_run_raises_and_is_not_tried_again(stage, client):
    with pytest.raises(openai.InternalServerError):
        client.chat.completions.create(**chat("fail"))
    assert stage.ask("GET", "/asked").count("fail") == 1
    with pytest.raises(openai.APIError, match="400"):
        list(client.chat.completions.create(**chat("fail"), stream=True))
