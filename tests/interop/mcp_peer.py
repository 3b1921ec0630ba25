"""A server made with the official Python SDK: on stdio, or on HTTP if it is given a port."""

import sys
from typing import Annotated

from mcp.server import MCPServer
from mcp.server.mcpserver import Context, Elicit, Resolve
from pydantic import BaseModel

server = MCPServer("peer")


class Paint(BaseModel):
    colour: str
    coats: int = 2


def ask_paint() -> Elicit[Paint]:
    return Elicit("Which paint?", Paint)


@server.tool()
def paint(choice: Annotated[Paint, Resolve(ask_paint)]) -> str:
    return f"{choice.coats} coats of {choice.colour}"


@server.tool()
async def mix(context: Context) -> str:
    for step in range(3):
        await context.report_progress(step, 3, "Mixing")
    return "mixed"


@server.resource("notes://{name}")
def note(name: str) -> str:
    return f"The note {name}."


@server.prompt()
def review(file: str) -> str:
    return f"Review {file}."


if len(sys.argv) > 1:
    server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]))
else:
    server.run("stdio")
