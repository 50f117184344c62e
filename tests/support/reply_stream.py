"""Writes a scripted model's reply as a stream of Anthropic's, for the tests that run outside cargo."""

import json
import uuid
from http.server import BaseHTTPRequestHandler


def say(handler: BaseHTTPRequestHandler, text: str) -> None:
    send(handler, {"type": "text", "text": ""}, {"type": "text_delta", "text": text}, "end_turn")


def run(handler: BaseHTTPRequestHandler, command: str) -> None:
    block: dict[str, object] = {"type": "tool_use", "id": f"toolu_{uuid.uuid4().hex}", "name": "Bash", "input": {}}
    send(handler, block, {"type": "input_json_delta", "partial_json": json.dumps({"command": command})}, "tool_use")


def send(handler: BaseHTTPRequestHandler, block: dict[str, object], delta: dict[str, str], stop_reason: str) -> None:
    events: list[dict[str, object]] = [
        {"type": "message_start", "message": {"id": "msg", "role": "assistant", "usage": {"input_tokens": 100}}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": {"output_tokens": 10}},
        {"type": "message_stop"},
    ]
    handler.send_response(200)
    handler.send_header("content-type", "text/event-stream")
    handler.end_headers()
    handler.wfile.write("".join(f"event: {it['type']}\ndata: {json.dumps(it)}\n\n" for it in events).encode())
