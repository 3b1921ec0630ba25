"""Each client scenario that a revision of MCP requires. The suite's servers listen on every interface."""

import re
import socket
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
SUITE = HERE / "node_modules/@modelcontextprotocol/conformance"


def required(revision):
    listed = (SUITE / f"requirements/{revision}.yaml").read_text().split("\nclient:\n")[1].split("\n\n")[0]
    return [(revision, name) for name in re.findall(r"- (\S+)", listed)]


SCENARIOS = [
    *required("2026-07-28"),
    *required("2025-11-25"),
    ("2025-11-25", "json-schema-2020-12-preservation"),
    ("2025-03-26", "auth/2025-03-26-oauth-metadata-backcompat"),
    ("2025-03-26", "auth/2025-03-26-oauth-endpoint-fallback"),
]


@pytest.mark.parametrize(("revision", "scenario"), SCENARIOS)
def test_scenario(revision, scenario):
    outside = [name for _, name in socket.if_nameindex() if name.startswith(("e", "w"))]
    assert not outside, "run this in a network namespace that has only loopback, as .ci/interop does"
    client = f"{sys.executable} {HERE / 'mcp_conformance_client.py'}"
    options = ["--command", client, "--scenario", scenario, "--spec-version", revision, "--timeout", "120000"]
    done = subprocess.run(["conformance", "client", *options], capture_output=True, text=True)
    output = done.stdout + done.stderr
    assert done.returncode == 0 and re.search(r"Passed: ([1-9]\d*)/\1, 0 failed, 0 warnings", output), output
