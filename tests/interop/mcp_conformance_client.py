"""The client that the MCP conformance suite starts. It drives the greenroom binary as a person would."""

import json
import os
import sys

from mcp_project import project

SCENARIO = os.environ["MCP_CONFORMANCE_SCENARIO"]
CONTEXT = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
CLIENT = ("client_id", "client_secret", "issuer")
SAMPLES = {"number": 2, "integer": 2, "string": "sample", "boolean": True}
# A person gives up when signing in again has not helped.
MOST_LOGINS = 3


def settings():
    lines = [f"url = {json.dumps(sys.argv[-1])}", "trusted = true"]
    if SCENARIO.startswith("auth/"):
        lines.append('oauth.client_metadata_url = "https://conformance-test.local/client-metadata.json"')
        lines += [f"oauth.{key} = {json.dumps(CONTEXT[key])}" for key in CLIENT if key in CONTEXT]
    return "\n".join(lines)


def samples(schema):
    fields = schema.get("properties", {}).items()
    return {name: SAMPLES[field["type"]] for name, field in fields if str(field.get("type")) in SAMPLES}


def calls(tools):
    """Those that the scenario asks for, or else one of each tool."""
    if "toolCalls" in CONTEXT:
        return [(f"peer__{call['name']}", call["arguments"]) for call in CONTEXT["toolCalls"]]
    if SCENARIO == "json-schema-2020-12-preservation":
        return [("peer__json_schema_echo", {"schema": tools["peer__json_schema_2020_12_tool"]})]
    return [(name, samples(schema)) for name, schema in tools.items() if "_resource" not in name]


def use(greenroom, attempt):
    """Uses all that the server has. It returns what was printed or said."""
    listing = greenroom.cli("mcp", "list", "peer", "--json")
    if listing.returncode:
        return listing.stderr
    listed, said = json.loads(listing.stdout), []
    for number, (tool, arguments) in enumerate(calls({tool["name"]: tool["parameters"] for tool in listed["tools"]})):
        report = greenroom.call(f"s{attempt}-{number}", tool, arguments)
        while report["pending"]:
            # Each field is optional or has a default.
            report = greenroom.answer(report, {})
        said.append(report["output"] or json.dumps(report["error"]))
    said += [greenroom.cli("mcp", "read", "peer", resource["uri"]).stdout for resource in listed["resources"]]
    said += [greenroom.cli("mcp", "prompt", "peer", prompt["name"]).stdout for prompt in listed["prompts"]]
    return "\n".join(said)


def main():
    with project(settings()) as greenroom:
        for attempt in range(MOST_LOGINS):
            if SCENARIO.startswith("auth/") and not greenroom.login():
                return 1
            said = use(greenroom, attempt)
            print(said)
            if "needs a sign-in" not in said:
                return 0
    return 1


if __name__ == "__main__":
    sys.exit(main())
