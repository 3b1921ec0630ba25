"""What the tests ask of stage.py."""

import json
import os
import time

import httpx
import pytest


class Stage:
    url = os.environ["GREENROOM_URL"]

    def ask(self, method, path):
        return httpx.request(method, os.environ["STAGE_URL"] + path, timeout=90).raise_for_status().json()

    def crash(self, query=""):
        self.ask("POST", f"/crash{query}")

    def times_paid(self, x):
        return self.ask("GET", "/paid").count(x)

    def call(self, tool, **arguments):
        """The input that makes the mock model call `tool`."""
        return f"{tool} {json.dumps(arguments)}"

    def api(self, path, body=None):
        method = "GET" if body is None else "POST"
        return httpx.request(method, f"{self.url}/api/{path}", json=body, timeout=60).raise_for_status().json()

    def until(self, holds):
        deadline = time.monotonic() + 60
        while not (value := holds()):
            assert time.monotonic() < deadline
            time.sleep(0.05)
        return value

    def reaches(self, session, status):
        """The session's report, once it has this status."""
        return self.until(lambda: (report := self.api(f"sessions/{session}"))["status"] == status and report)


@pytest.fixture
def stage():
    return Stage()


@pytest.fixture
def anyio_backend():
    return "asyncio"
