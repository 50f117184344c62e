"""The hosts that the steps reach: a name server, registries, a git host, a proxy and a model."""

import base64
import hashlib
import io
import json
import os
import socket
import ssl
import subprocess
import tarfile
import threading
import zipfile
from collections import defaultdict
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote

ADDRESS = "198.51.100.10"
HOST = "packages.test"
DOWNLOAD_MIB = 512


def in_background(work):
    threading.Thread(target=work, daemon=True).start()


def serve_names():
    server = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    server.bind((ADDRESS, 53))
    while True:
        packet, client = server.recvfrom(512)
        end = packet.index(0, 12)
        known = packet[:end].endswith(b"\4test")
        found = known and packet[end + 2] == 1
        header = bytes([0x81, 0x80 if known else 0x83, 0, 1, 0, found, 0, 0, 0, 0])
        record = bytes([0xC0, 12, 0, 1, 0, 1, 0, 0, 0, 9, 0, 4]) + socket.inet_aton(ADDRESS)
        server.sendto(packet[:2] + header + packet[12 : end + 5] + record * found, client)


def tarball(files):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz", compresslevel=1) as archive:
        for name, (content, mode) in files.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode = len(content), mode
            archive.addfile(entry, io.BytesIO(content))
    return packed.getvalue()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def body(self):
        if self.headers["Transfer-Encoding"] != "chunked":
            return self.rfile.read(int(self.headers["Content-Length"] or 0))
        chunks = b""
        while size := int(self.rfile.readline(), 16):
            chunks += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return chunks

    def answer(self, content, kind="application/json"):
        if not isinstance(content, bytes | None):
            content = (content if isinstance(content, str) else json.dumps(content)).encode()
        self.send_response(404 if content is None else 200)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(content or b"")))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content or b"")


class Registries(Handler):
    """Serves the packages in `tools`, a Go module and a crate, and the repositories in `remotes`."""

    tools: Path
    remotes: Path

    def do_GET(self):
        area, _, rest = unquote(self.path).lstrip("/").partition("/")
        getattr(self, area, lambda _: self.answer("page\n", "text/plain"))(rest)

    do_HEAD = do_POST = do_GET

    def large(self, _):
        self.send_response(200)
        self.send_header("Content-Length", str(DOWNLOAD_MIB << 20))
        self.end_headers()
        piece = bytes(1 << 20)
        for _ in range(DOWNLOAD_MIB):
            self.wfile.write(piece)

    def python(self, name):
        wheels = self.tools / "wheels"
        if name.endswith(".whl"):
            return self.answer((wheels / Path(name).name).read_bytes(), "application/zip")
        start = name.strip("/").replace("-", "_") + "-"
        found = [it for it in wheels.iterdir() if it.name.lower().startswith(start)]
        link = '<a href="{0}#sha256={1}">{0}</a>'.format
        links = [link(it.name, hashlib.sha256(it.read_bytes()).hexdigest()) for it in found]
        self.answer("\n".join(links) or None, "text/html")

    def npm(self, path):
        self.body()
        name, _, file = path.partition("/-/")
        folders = node_packages(self.tools).get(name, {})
        if file:
            return self.answer(packed(folders[file.removesuffix(".tgz")]), "application/gzip")
        versions = {}
        for version, folder in folders.items():
            digest = base64.b64encode(hashlib.sha512(packed(folder)).digest()).decode()
            url = f"https://{HOST}/npm/{name}/-/{version}.tgz"
            manifest = json.loads((folder / "package.json").read_text())
            # Only this platform's optional packages were downloaded.
            optional = manifest.get("optionalDependencies", {}).items()
            manifest["optionalDependencies"] = {k: v for k, v in optional if k in node_packages(self.tools)}
            versions[version] = manifest | {"dist": {"tarball": url, "integrity": f"sha512-{digest}"}}
        tags = {"latest": next(iter(versions), None)}
        self.answer({"name": name, "versions": versions, "dist-tags": tags} if versions else None)

    def go(self, path):
        manifest, archive = "module example.test/greet\n", io.BytesIO()
        with zipfile.ZipFile(archive, "w") as files:
            files.writestr("example.test/greet@v1.0.0/go.mod", manifest)
            files.writestr("example.test/greet@v1.0.0/greet.go", 'package greet\nconst Word = "hi"\n')
        files = {"list": "v1.0.0\n", "v1.0.0.info": {"Version": "v1.0.0"}, "v1.0.0.mod": manifest}
        files["v1.0.0.zip"] = archive.getvalue()
        self.answer(files.get(path.removeprefix("example.test/greet/@v/")))

    def cargo(self, path):
        entry = {"name": "greet", "vers": "1.0.0", "deps": [], "features": {}, "yanked": False}
        entry["cksum"] = hashlib.sha256(CRATE).hexdigest()
        files = {"config.json": {"dl": f"https://{HOST}/cargo"}, "gr/ee/greet": entry}
        self.answer((files | {"greet/1.0.0/download": CRATE}).get(path))

    def git(self, path):
        path, _, query = path.partition("?")
        variables = {
            "GIT_PROJECT_ROOT": str(self.remotes), "GIT_HTTP_EXPORT_ALL": "1", "REMOTE_USER": "user",
            "PATH_INFO": f"/{path}", "QUERY_STRING": query, "REQUEST_METHOD": self.command,
            "CONTENT_TYPE": self.headers["Content-Type"] or "", "PATH": os.environ["PATH"],
        }
        backend = subprocess.run(
            ["git", "http-backend"], input=self.body(), env=variables, capture_output=True,
            user=self.remotes.owner(), cwd="/", check=False,
        )
        head, _, content = backend.stdout.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        self.answer(None if "Status" in headers else content, headers.get("Content-Type", ""))


CRATE = tarball({
    "greet-1.0.0/Cargo.toml": (b'[package]\nname = "greet"\nversion = "1.0.0"\n', 0o644),
    "greet-1.0.0/src/lib.rs": (b'pub const WORD: &str = "hi";\n', 0o644),
})


@cache
def node_packages(tools):
    packages = defaultdict(dict)
    installed = json.loads((tools / "node/node_modules/.package-lock.json").read_text())["packages"]
    for place in sorted(installed, key=len):
        manifest = json.loads((tools / "node" / place / "package.json").read_text())
        packages[manifest["name"]][manifest["version"]] = tools / "node" / place
    return packages


@cache
def packed(folder):
    inside = [it.relative_to(folder) for it in folder.rglob("*") if it.is_file()]
    own = [(it, folder / it) for it in inside if it.parts[0] != "node_modules"]
    return tarball({f"package/{it}": (file.read_bytes(), file.stat().st_mode) for it, file in own})


class Proxy(Handler):
    def do_CONNECT(self):
        host, port = self.path.split(":")
        with socket.create_connection((host, int(port))) as server:
            self.send_response(200)
            self.end_headers()
            in_background(lambda: pass_on(self.connection, server))
            pass_on(server, self.connection)
        self.close_connection = True


def pass_on(source, target):
    try:
        while data := source.recv(1 << 20):
            target.sendall(data)
        target.shutdown(socket.SHUT_WR)
    except OSError:
        pass


class Model(Handler):
    """Has the session run `commands` one by one, and keeps their results."""

    commands: list
    results: list

    def do_GET(self):
        self.answer(None)

    def do_POST(self):
        blocks = [it["content"] for it in json.loads(self.body())["messages"]]
        blocks = [block for it in blocks if isinstance(it, list) for block in it]
        Model.results = [block for block in blocks if block["type"] == "tool_result"]
        done = len(Model.results)
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": "Finished.\n"}
        if done < len(self.commands):
            block = {"type": "tool_use", "id": f"call{done}", "name": "Bash", "input": {}}
            call = json.dumps({"command": self.commands[done], "timeout": 600_000})
            delta = {"type": "input_json_delta", "partial_json": call}
        reason = "end_turn" if block["type"] == "text" else "tool_use"
        events = [
            {"type": "message_start", "message": {"usage": {"input_tokens": 1}}},
            {"type": "content_block_start", "index": 0, "content_block": block},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {}},
            {"type": "message_stop"},
        ]
        stream = "".join(f"event: {it['type']}\ndata: {json.dumps(it)}\n\n" for it in events)
        self.answer(stream, "text/event-stream")


class Server(ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, *_):
        """Clients hang up when they have had enough."""


def start(tools, remotes, certificate, key):
    Registries.tools, Registries.remotes = tools, remotes
    in_background(serve_names)
    secure = Server((ADDRESS, 443), Registries)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    secure.socket = context.wrap_socket(secure.socket, server_side=True, do_handshake_on_connect=False)
    others = [(ADDRESS, 80, Registries), ("127.0.0.1", 3128, Proxy), ("127.0.0.1", 9000, Model)]
    for server in [secure, *(Server((host, port), handler) for host, port, handler in others)]:
        in_background(server.serve_forever)
