#!/usr/bin/env python3
"""Replays the same calls through clyde and Claude Code, and prints what each one sent the model.

    run.py FOLDER prepare                          # fetches the repositories and their packages
    run.py FOLDER plain|clyde|claude [TASK...]     # with no network but loopback
    run.py FOLDER report

CLYDE and CLAUDE name the two programs. `plain` runs the tests with no agent, to learn their failures.
It needs Linux, git, Python, Node.js 22, cargo and Go on the PATH.
"""

from __future__ import annotations

import json
import os
import re
import shutil
import socket
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Any

sys.dont_write_bytecode = True
from server import MODEL, Meter, Replay
from tasks import PYTHON, PYTHON_PACKAGES, RUST, TASKS, TYPESCRIPT, Call, Task, calls_of

KEY = "sk-fake-key-for-the-scripted-model"
PNPM = "pnpm@10.28.0"
AGENTS = ("clyde", "claude")
FOLDER = Path(sys.argv[1] if len(sys.argv) > 2 else sys.exit(__doc__)).resolve()
# Both agents let a command write in the temporary folder.
CACHES = FOLDER / "tmp/caches"
PROJECT, HOME = FOLDER / "project", FOLDER / "home"
PNPM_SETTINGS = {"npm_config_store_dir": str(CACHES / "pnpm"), "npm_config_manage_package_manager_versions": "false"}


def sh(command: str, folder: Path, env: dict[str, str] | None = None) -> str:
    return subprocess.run(command, shell=True, check=True, cwd=folder, env=env, text=True, stdout=subprocess.PIPE).stdout


def source_of(task: Task) -> Path:
    return FOLDER / "sources" / task.repository


def prepare() -> None:
    CACHES.mkdir(parents=True, exist_ok=True)
    sh(f"npm install --silent --ignore-scripts --prefix tools {PNPM}", FOLDER)
    for task in TASKS:
        source = source_of(task)
        if source.exists():
            continue
        sh(f"git clone -q https://github.com/{task.repository} {source}", FOLDER)
        sh(f"git checkout -qB work {task.commit}", source)
        if task.language is PYTHON:
            sh(f"python3 -m pip download -q -d {CACHES}/wheels . 'flit_core<4' {' '.join(PYTHON_PACKAGES)}", source)
        elif task.language is TYPESCRIPT:
            pnpm = FOLDER / "tools/node_modules/.bin/pnpm"
            sh(f"{pnpm} fetch --ignore-scripts && rm -rf node_modules", source, {**os.environ, **PNPM_SETTINGS})
        elif task.language is RUST:
            (CACHES / "cargo").mkdir(exist_ok=True)
            (CACHES / "cargo/config.toml").write_text(sh(f"cargo vendor {CACHES}/crates", source))


def set_up(task: Task) -> dict[str, str]:
    """Makes a fresh project with the faults committed, and returns the whole environment."""
    for folder in (PROJECT, HOME):
        shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(source_of(task), PROJECT, symlinks=True)
    HOME.mkdir()
    (HOME / ".gitconfig").write_text("[user]\nname = bench\nemail = bench@example.com\n")
    (HOME / ".config/pnpm").mkdir(parents=True)
    (HOME / ".config/pnpm/rc").write_text(f"store-dir={CACHES}/pnpm\nmanage-package-manager-versions=false\n")
    programs = [Path(shutil.which(name) or sys.exit(f"{name} is not on the PATH")) for name in ("node", "go")]
    path = [FOLDER / "tools/node_modules/.bin", *(it.parent for it in programs),
            Path(sh("rustc --print sysroot", FOLDER).strip()) / "bin", Path(sys.base_prefix) / "bin", "/usr/bin", "/bin"]
    env = {
        "PATH": ":".join(map(str, path)), "HOME": str(HOME), "TMPDIR": str(FOLDER / "tmp"), "LANG": "C.UTF-8",
        "SHELL": "/bin/bash", "PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(CACHES / "wheels"),
        "CARGO_HOME": str(CACHES / "cargo"), "GOCACHE": str(CACHES / "go"), "GOFLAGS": "-count=1", "CGO_ENABLED": "0",
        "CARGO_TARGET_DIR": str(CACHES / "target"),
    }
    for fault in task.faults:
        file = PROJECT / fault.file
        text = file.read_text()
        assert text.count(fault.right) == 1 and fault.wrong not in text, fault
        file.write_text(text.replace(fault.right, fault.wrong))
    sh("git commit -qam 'Tidy up'", PROJECT, env)
    return env


def run_plainly(calls: list[Call], env: dict[str, str], task: Task) -> Meter:
    meter = Meter()
    for number, call in enumerate(calls):
        output = ""
        if call.name == "Edit":
            file = Path(call.input["file_path"])
            file.write_text(file.read_text().replace(call.input["old_string"], call.input["new_string"]))
        elif call.is_failing_test or call.input.get("command") == task.language.install:
            ran = subprocess.run(call.input["command"], shell=True, check=False, cwd=PROJECT, env={**env, "NO_COLOR": "1"}, text=True,
                                 stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
            assert bool(ran.returncode) == call.is_failing_test, f"{call}: {ran.stdout[-2000:]}"
            output = ran.stdout
        meter.results[str(number)] = (output, call.is_failing_test)
    return meter


def run_agent(agent: str, calls: list[Call], env: dict[str, str]) -> Meter:
    with Replay(calls) as server:
        env = {**env, "ANTHROPIC_BASE_URL": server.url, "ANTHROPIC_API_KEY": KEY, "OLLAMA_HOST": server.url}
        if agent == "clyde":
            env["CLYDE_NO_UPDATE_CHECK"] = "1"
            flags = ["start", "replay", "--yolo"]
        else:
            env["CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC"] = "1"
            flags = ["--allowedTools", "Bash,Read,Edit,Grep,Glob", "--permission-mode", "default"]
        command = [os.environ[agent.upper()], *flags, "--model", MODEL, "-p", "The tests fail. Mend the code."]
        subprocess.run(command, check=True, cwd=PROJECT, env=env, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
        server.shutdown()
    results = list(server.meter.results.values())
    assert len(results) == len(calls), f"{agent} answered {len(results)} of {len(calls)} calls"
    for call, (text, is_error) in zip(calls, results):
        assert call.name == "Bash" or not is_error, f"{agent} refused {call}: {text}"
    return server.meter


def replay(agent: str, names: list[str]) -> None:
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        os.execvp("unshare", ["unshare", "-rn" if os.geteuid() else "-n", sys.executable, *sys.argv])
    sh("PATH=$PATH:/sbin ip link set lo up", FOLDER)
    for task in (task for task in TASKS if task.name in (names or [task.name])):
        env = set_up(task)
        calls = calls_of(task, PROJECT)
        meter = run_plainly(calls, env, task) if agent == "plain" else run_agent(agent, calls, env)
        record = {**asdict(meter), "results": list(meter.results.values()), "calls": list(map(asdict, calls))}
        (FOLDER / f"{task.name}.{agent}.json").write_text(json.dumps(record))


def comparable(text: str) -> str:
    """Without what differs from one run to the next, or is no text."""
    return " ".join(re.sub(r"0x[0-9a-f]+|\x1b\[[0-9;]*m|pytest-\d+", "", text).split())


def spelled_out(result: str, earlier: list[str]) -> str:
    """The result with each note that points at lines of an earlier result replaced by those lines."""
    lines: list[str] = []
    for line in result.split("\n"):
        if note := re.fullmatch(r"\[… (\d+) more lines, as shown after that line for (output:\w+)\]", line):
            [source] = [text.split("\n") for text in earlier if f"Read or Grep {note[2]} " in text]
            assert source.count(lines[-1]) == 1, f"{line} names no one place"
            lines += source[source.index(lines[-1]) + 1:][: int(note[1])]
        else:
            lines.append(line)
    spelled = "\n".join(lines)
    return result if spelled == result else spelled_out(spelled, earlier)


def surviving(task: Task, plain: Any, run: Any) -> tuple[int, int, int]:
    """How many of the failures' names and messages are in their result, how many more it points at, and how many there are."""
    kept = pointed_at = total = 0
    results = [text for text, _ in run["results"]]
    for number, (output, is_test) in enumerate(plain["results"]):
        patterns = (task.language.failure_name, task.language.failure_message) if is_test else ()
        wanted = [{comparable(found) for found in re.findall(pattern, output, re.MULTILINE)} for pattern in patterns]
        assert all(wanted), f"no failure was recognised in {task.name}: {output[-2000:]}"
        sent, known = comparable(results[number]), comparable(spelled_out(results[number], results[:number]))
        kept += sum(text in sent for texts in wanted for text in texts)
        pointed_at += sum(text in known and text not in sent for texts in wanted for text in texts)
        total += sum(map(len, wanted))
    return kept, pointed_at, total


def report() -> None:
    def result_bytes(run: Any, tool: str = "") -> int:
        pairs = zip(run["calls"], run["results"])
        return sum(len(text.encode()) for call, (text, _) in pairs if tool in ("", call["name"]))

    def compared(values: list[float], form: str) -> str:
        return f"{values[0]:{form}} / {values[1]:{form}} ({values[0] / values[1]:.0%})"

    runs = {task: [json.loads((FOLDER / f"{task.name}.{agent}.json").read_text()) for agent in (*AGENTS, "plain")]
            for task in TASKS if (FOLDER / f"{task.name}.clyde.json").exists()}
    groups = {task.name: [task] for task in runs}
    groups["short, tuned on"] = [task for task in runs if len(task.faults) == 1 and not task.is_held_out]
    groups["short, held out"] = [task for task in runs if task.is_held_out]
    print("Each cell is clyde / Claude Code.\n")
    print("| Task | Rounds | Result KB | Sent KB | Dollars | Names and messages kept |\n|---|---|---|---|---|---|")
    for name, tasks in ((name, tasks) for name, tasks in groups.items() if tasks):
        sides = [[runs[task][side] for task in tasks] for side in range(len(AGENTS))]
        counts = [[surviving(task, runs[task][-1], run) for task, run in zip(tasks, side)] for side in sides]
        sums = [[sum(column) for column in zip(*side)] for side in counts]
        kept = " / ".join(f"{own} + {pointed_at}" if pointed_at else str(own) for own, pointed_at, _ in sums)
        cells = [
            name, str(sum(run["rounds"] for run in sides[0])),
            compared([sum(map(result_bytes, side)) / 1e3 for side in sides], ",.1f"),
            compared([sum(run["sent_bytes"] for run in side) / 1e3 for side in sides], ",.0f"),
            compared([sum(run["dollars"] for run in side) for side in sides], ".3f"),
            f"{kept} of {sums[0][-1]}",
        ]
        print(f"| {' | '.join(cells)} |")
    print("\n| Tool | Result KB, over all tasks |\n|---|---|")
    for tool in ("Bash", "Grep", "Read", "Glob", "Edit"):
        sizes = [sum(result_bytes(both[side], tool) for both in runs.values()) / 1e3 for side in range(len(AGENTS))]
        print(f"| {tool} | {compared(sizes, ',.1f')} |")


if __name__ == "__main__":
    if sys.argv[2] in (*AGENTS, "plain"):
        replay(sys.argv[2], sys.argv[3:])
    else:
        {"prepare": prepare, "report": report}.get(sys.argv[2], lambda: sys.exit(__doc__))()
