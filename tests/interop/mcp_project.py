"""A scratch project whose agent uses one MCP server, `peer`, with the mock model of stage.py."""

import json
import os
import subprocess
import tempfile
import threading
import time
from contextlib import contextmanager
from http.server import ThreadingHTTPServer
from pathlib import Path
from urllib.request import Request, urlopen

from stage import Greenroom, Stage

CONFIG = """
providers.mock = {{ api = "openai-chat", base_url = "http://127.0.0.1:{port}/v1" }}
agents.lead = {{ model = "mock:m", mcp = ["peer"] }}

[mcp.peer]
resources = true
{peer}
"""


class Project:
    def __init__(self, folder):
        self.folder, self.server = folder, Greenroom(folder, os.environ)
        self.command = [os.environ["GREENROOM_BIN"], "--config", str(folder / "greenroom.toml")]

    def cli(self, *words):
        return subprocess.run([*self.command, *words], cwd=self.folder, capture_output=True, text=True, timeout=90)

    def login(self):
        """Signs in with a browser that agrees to everything, and says whether that worked."""
        with subprocess.Popen([*self.command, "mcp", "login", "peer"], stdout=subprocess.PIPE, text=True) as login:
            if address := login.stdout.readline().strip():
                try:
                    urlopen(address, timeout=60).close()
                except OSError:
                    login.terminate()
        return login.returncode == 0

    def api(self, path, body=None):
        if self.server.process is None:
            self.server.start()
        data = None if body is None else json.dumps(body).encode()
        url = f"http://127.0.0.1:{self.server.port}/api/{path}"
        with urlopen(Request(url, data, {"content-type": "application/json"}), timeout=60) as response:
            return json.load(response)

    def call(self, session, tool, arguments):
        """Has the served agent call a tool, and gives the report once the run has ended or asks."""
        self.api(f"sessions/{session}/runs", {"input": f"{tool} {json.dumps(arguments)}"})
        return self.settled(session)

    def answer(self, report, output):
        asked = report["pending"][0]
        self.api(f"sessions/{report['session']}/results/{asked['call']}", {"output": output})
        return self.settled(report["session"], [asked])

    def settled(self, session, answered=None):
        deadline = time.monotonic() + 90
        while time.monotonic() < deadline:
            report = self.api(f"sessions/{session}")
            if report["status"] in ("completed", "failed") or report["pending"] not in ([], answered):
                return report
            time.sleep(0.02)
        raise TimeoutError(report)


@contextmanager
def project(peer):
    """`peer` is the rest of the server's table."""
    with tempfile.TemporaryDirectory() as folder, ThreadingHTTPServer(("127.0.0.1", 0), Stage) as model:
        threading.Thread(target=model.serve_forever, daemon=True).start()
        (Path(folder) / "greenroom.toml").write_text(CONFIG.format(port=model.server_port, peer=peer))
        made = Project(Path(folder))
        try:
            yield made
        finally:
            if made.server.process:
                made.server.kill()
