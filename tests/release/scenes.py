"""Installs the release in /release in each way that it offers, and uses each copy. run.sh runs this."""

import functools
import hashlib
import json
import os
import shutil
import subprocess
import threading
import time
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import reply_stream

SITE = Path("/home/user/site")
ADDRESS = "http://127.0.0.1:8080"


class Handler(SimpleHTTPRequestHandler):
    """Serves the release, and is a model that runs each message as a command and then recites all results."""

    def do_POST(self) -> None:
        messages = json.loads(self.rfile.read(int(self.headers["content-length"])))["messages"]
        commands = [it["text"] for it in messages[-1]["content"] if it.get("text", "").startswith("echo ")]
        results = [it["content"] for message in messages for it in message["content"] if it["type"] == "tool_result"]
        if commands:
            reply_stream.run(self, commands[0])
        else:
            reply_stream.say(self, json.dumps(results))

    def log_message(self, format: str, *args: object) -> None:
        pass


class Home:
    """A new home folder with a project in it."""

    def __init__(self, name: str) -> None:
        self.folder = Path("/home/user", name)
        (self.folder / "project").mkdir(parents=True)
        self.run("git init -q; printf 'amount\\n20\\n22\\n' > sales.csv")

    def run(self, line: str, *expected: str, code: int = 0) -> str:
        env = {
            "HOME": str(self.folder),
            "PATH": f"{self.folder}/.local/bin:{os.environ['PATH']}",
            "ANTHROPIC_API_KEY": "sk-fake",
            "ANTHROPIC_BASE_URL": ADDRESS,
            "OLLAMA_HOST": ADDRESS,
            "PIP_NO_INDEX": "1",
            "PIP_FIND_LINKS": "/opt/wheels",
            "UV_OFFLINE": "1",
        }
        ran = subprocess.run(
            line, shell=True, cwd=self.folder / "project", env=env, input="", text=True, capture_output=True,
            timeout=300, check=False,
        )
        said = ran.stdout + ran.stderr
        assert ran.returncode == code, f"{line} exited with {ran.returncode}: {said}"
        assert all(text in said for text in expected), f"{line} did not say all of {expected}: {said}"
        return said

    def install_and_use(self, line: str) -> None:
        started = time.monotonic()
        self.run(line)
        seconds = time.monotonic() - started
        self.run("clyde start one --all-in -p 'echo $((100 + 1)) | tee made'", "101")
        self.run("clyde resume one -p 'echo $(($(cat made) + 1))' --all-in", "101", "102")
        self.run("clyde fork one two --all-in -p 'echo $((100 + 3))'", "101", "102", "103")
        assert "103" not in self.run("clyde resume one -p 'echo again'", "102")
        self.run("clyde data query 'SELECT sum(amount) FROM \"sales.csv\"'", "42")
        self.run("test -e ~/.local/share/man/man1/clyde.1 -o -e ~/.local/share/uv/tools/clyde/share/man/man1/clyde.1")
        print(f"{self.folder.name}: installed in {seconds:.1f} s; start, resume, fork and a data query work", flush=True)


def publish_again_as(version: str) -> None:
    (archive,) = SITE.glob("*.tar.gz")
    renamed = archive.rename(SITE / f"clyde-{version}-{archive.name.split('-', 2)[2]}")
    (SITE / "SHA256SUMS").write_text(f"{hashlib.sha256(renamed.read_bytes()).hexdigest()}  {renamed.name}\n")


def main() -> None:
    assert not shutil.which("cargo") and not shutil.which("cc")
    print(os.confstr("CS_GNU_LIBC_VERSION"), flush=True)
    shutil.copytree("/release", SITE)
    server = ThreadingHTTPServer(("127.0.0.1", 8080), functools.partial(Handler, directory=str(SITE)))
    threading.Thread(target=server.serve_forever, daemon=True).start()

    for tool, line in [("uv", "uv tool install"), ("pipx", "pipx install")]:
        home = Home(tool)
        home.install_and_use(f"{line} /release/*.whl")
        home.run("clyde update", f"{line} --force", code=2)
        home.run(f"{line} --force /release/*.whl && clyde list", "two")

    Home("tar").install_and_use("mkdir ~/.local && tar -xzf /release/*.tar.gz --strip-components 1 -C ~/.local")

    home = Home("install.sh")
    home.install_and_use(f"curl -fsS {ADDRESS}/install.sh | sh -s {ADDRESS}")
    home.run("clyde update", "up to date")
    publish_again_as("99.0.0")
    home.run("clyde update && readlink ~/.local/bin/clyde", "release-99.0.0-")
    home.run("clyde resume two -p 'echo again' && clyde data query 'FROM \"sales.csv\"'", "103", "22")
    print("clyde update: the new copy has the sessions and its data helper")


main()
