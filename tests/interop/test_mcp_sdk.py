"""The official Python SDK, as a client and as a server, which speaks 2025-11-25 on stdio and 2026-07-28 on HTTP."""

import asyncio
import json
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters
from mcp.types import ElicitResult

from mcp_project import project
from stage import free_port

PEER = [sys.executable, str(Path(__file__).with_name("mcp_peer.py"))]
ON_STDIO = f"command = {json.dumps(PEER)}"


@pytest.fixture(scope="module")
def on_http():
    port = free_port()
    with subprocess.Popen([*PEER, str(port)]) as peer:
        while peer.poll() is None:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.05)
        yield f'url = "http://127.0.0.1:{port}/mcp"'
        peer.kill()


def test_a_question_outlasts_a_killed_server(on_http):
    with project(f"{on_http}\ntrusted = true") as greenroom:
        asked = greenroom.call("s", "peer__paint", {})
        assert "Which paint?" in asked["pending"][0]["reason"]
        greenroom.server.kill()
        greenroom.server.start()
        assert "2 coats of teal" in greenroom.answer(asked, {"colour": "teal"})["output"]


def test_a_question_within_a_call_is_answered_and_is_unknown_after_a_kill():
    with project(f"{ON_STDIO}\ntrusted = true") as greenroom:
        assert "mixed" in greenroom.call("s", "peer__mix", {})["output"]
        asked = greenroom.call("s", "peer__paint", {})
        assert "1 coats of red" in greenroom.answer(asked, {"colour": "red", "coats": 1})["output"]
        asked = greenroom.call("s", "peer__paint", {})
        greenroom.server.kill()
        greenroom.server.start()
        assert "Outcome unknown" in greenroom.answer(asked, {"colour": "teal"})["output"]


def test_resources_and_prompts(on_http):
    with project(f"{on_http}\ntrusted = true") as greenroom:
        listed = json.loads(greenroom.cli("mcp", "list", "peer", "--json").stdout)
        assert [resource["uri"] for resource in listed["resources"]] == ["notes://{name}"]
        assert greenroom.cli("mcp", "prompt", "peer", "review", "file=a.rs").stdout == "Review a.rs.\n"
        assert "The note milk." in greenroom.call("s", "peer__read_resource", {"uri": "notes://milk"})["output"]


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_a_client_is_asked_for_approvals(on_http, mode):
    answers, asked = [True, False], []

    async def elicit(_, form):
        asked.append(form.message)
        return ElicitResult(action="accept", content={"approve": answers.pop(0), "reason": "Not today."})

    async def call_twice(command):
        server = StdioServerParameters(command=command[0], args=[*command[1:], "mcp"])
        async with Client(server, mode=mode, elicitation_callback=elicit) as client:
            return [(await client.call_tool("lead", {"task": "peer__mix {}"})).content[0].text for _ in range(2)]

    with project(on_http) as greenroom:
        approved, denied = asyncio.run(call_twice(greenroom.command))
    assert "mixed" in approved and "Not today." in denied and "mixed" not in denied
    assert len(asked) == 2 and "peer__mix" in asked[0]
