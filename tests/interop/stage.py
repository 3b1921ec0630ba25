"""Runs a command while `greenroom serve` and a mock model are up on loopback.

The command gets GREENROOM_URL, REMOTE_URL at which to serve the remote agent, and STAGE_URL for these:

- `POST /crash` waits until the model stalls, kills the server with SIGKILL, and starts another on the same port.
  With `?now` it does not wait.
- `GET /paid` lists the `x` of each write that has been made.
- `GET /asked` lists the last message of each request that the model has had.

Given lines of `TOOL JSON`, the model makes those calls, and then answers `The result is RESULT.` with the last result.
It repeats any other input.
It stalls once in the middle of any answer that holds the word `stall`, until its connection is closed.
"""

import contextlib
import json
import os
import queue
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Greenroom:
    def __init__(self, folder, env):
        self.folder, self.env, self.port, self.process = folder, env, free_port(), None

    def start(self):
        command = [os.environ["GREENROOM_BIN"], "--config", "greenroom.toml", "serve", "--port", str(self.port)]
        self.process = subprocess.Popen(command, cwd=self.folder, env=self.env, stderr=subprocess.PIPE, text=True)
        for line in self.process.stderr:
            if "Serving on" in line:
                threading.Thread(target=sys.stderr.writelines, args=[self.process.stderr], daemon=True).start()
                return
            sys.stderr.write(line)
        raise RuntimeError("greenroom did not start")

    def kill(self):
        self.process.kill()
        self.process.wait()


class Stage(BaseHTTPRequestHandler):
    greenroom = None
    asked, stalled, stalls = [], set(), queue.Queue()

    def do_GET(self):
        paid = self.greenroom.folder / "paid"
        writes = [json.loads(line)["x"] for line in paid.read_text().splitlines() if line] if paid.exists() else []
        self.send(json.dumps(writes if self.path == "/paid" else self.asked))

    def do_POST(self):
        if not self.path.startswith("/crash"):
            return self.reply(json.loads(self.rfile.read(int(self.headers["content-length"]))))
        if not self.path.endswith("?now"):
            self.stalls.get(timeout=60)
        self.greenroom.kill()
        self.greenroom.start()
        self.send("{}")

    def send(self, text, kind="application/json"):
        self.send_response(200)
        self.send_header("content-type", kind)
        self.end_headers()
        self.wfile.write(text.encode())

    def chunk(self, delta, finish=None):
        chunk = {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}
        self.wfile.write(f"data: {json.dumps(chunk)}\n\n".encode())

    def reply(self, request):
        last = request["messages"][-1]
        said = last["content"] if isinstance(last["content"], str) else last["content"][-1]["text"]
        self.asked.append(said)
        if said == "fail":
            return self.send_error(400)
        self.send("", "text/event-stream")
        if last["role"] == "user" and said.partition(" ")[2].startswith("{"):
            self.chunk({"content": "One moment."})
            for index, line in enumerate(said.splitlines()):
                function = dict(zip(["name", "arguments"], line.split(" ", 1), strict=True))
                self.chunk(
                    {"tool_calls": [{"index": index, "id": f"c{len(self.asked)}-{index}", "function": function}]}
                )
            self.chunk({}, "tool_calls")
        else:
            answer = f"The result is {said.strip()}." if last["role"] == "tool" else said
            for number, word in enumerate(answer.split(" ")):
                self.chunk({"content": " " * (number > 0) + word})
                if number == 1 and "stall" in answer and answer not in self.stalled:
                    self.stalled.add(answer)
                    self.stalls.put(answer)
                    with contextlib.suppress(ConnectionResetError):
                        self.rfile.read(1)
                    return
            self.chunk({}, "stop")
        self.wfile.write(b"data: [DONE]\n\n")

    def log_message(self, *_):
        pass


def main():
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    with tempfile.TemporaryDirectory() as folder, ThreadingHTTPServer(("127.0.0.1", 0), Stage) as stage:
        threading.Thread(target=stage.serve_forever, daemon=True).start()
        (Path(folder) / "greenroom.toml").write_bytes(Path(__file__).with_name("greenroom.toml").read_bytes())
        env = os.environ | {
            "STAGE_URL": f"http://127.0.0.1:{stage.server_port}",
            "REMOTE_URL": f"http://127.0.0.1:{free_port()}",
            "NO_PROXY": "127.0.0.1",
            "no_proxy": "127.0.0.1",
        }
        Stage.greenroom = greenroom = Greenroom(Path(folder), env)
        greenroom.start()
        try:
            return subprocess.call(sys.argv[1:], env=env | {"GREENROOM_URL": f"http://127.0.0.1:{greenroom.port}"})
        finally:
            greenroom.kill()


if __name__ == "__main__":
    sys.exit(main())
