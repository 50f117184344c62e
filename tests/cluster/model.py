"""A model that has each item take two steps, and can be held before the second."""

import json
import re
import select
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import reply_stream

KEY = "sk-only-the-secret-has-this"
PORT = 8080
may_go_on = threading.Event()
# How often each item has asked for each step. The third is its answer.
asked: Counter[tuple[str, int]] = Counter()
# How often each item has been given each step, which is what a provider would bill.
answered: Counter[tuple[str, int]] = Counter()


def items_at(step: int) -> int:
    return sum(count for (_, at), count in list(asked.items()) if at == step)


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        said = json.dumps(request["messages"])
        found = re.search(r"Port (\w+)\.", said)
        if self.headers["x-api-key"] != KEY or not found:
            self.send_error(401)
            return
        item, step = found[1], 1 + len(re.findall(r"took step \d", said))
        asked[item, step] += 1
        if step == 2:
            may_go_on.wait()
        # A pod that has ended meanwhile has closed its side.
        if select.select([self.connection], [], [], 0)[0]:
            return
        if step > 2:
            reply_stream.say(self, f"Ported {item}.")
        else:
            reply_stream.run(self, f'echo "$CLYDE_ITEM" >> step{step}; echo took step $(({step}))')
        answered[item, step] += 1

    def log_message(self, format: str, *args: object) -> None:
        pass


def start() -> None:
    ThreadingHTTPServer.request_queue_size = 128
    threading.Thread(target=ThreadingHTTPServer(("", PORT), Handler).serve_forever, daemon=True).start()
