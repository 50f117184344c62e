"""What run.py runs inside the cluster's namespaces."""

import json
import os
import re
import signal
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

import model
import node
from node import HERE, sh, until

USERS_KEY = "sk-the-users-own-key-stays-here"
UP = "up --on kubernetes --json"


class Project:
    """A repository, a home folder and a namespace, with a user who has the manual's permissions and no more."""

    def __init__(self, name: str, items: int, files: int = 3) -> None:
        self.root, self.home, self.kubectl = HERE / name / "project", HERE / name / "home", f"kubectl -n {name}"
        self.key, self.url = USERS_KEY, "http://127.0.0.1:9"
        self.name, self.items = name, [f"item{number}" for number in range(items)]
        for number in range(files):
            (self.root / f"d{number // 25}").mkdir(parents=True, exist_ok=True)
            (self.root / f"d{number // 25}/f{number}").write_text(f"line {number}\n" * 100)
        sh(f"""
            mkdir -p {self.home}/.clyde; cd {self.root}
            git init -qb main; git config user.name t; git config user.email t@t; git config gc.auto 0
            git add .; git commit -qm first; echo uncommitted > draft
            kubectl create namespace {name}
            {self.kubectl} create role jobs --verb=create,get,delete --resource=jobs
            {self.kubectl} create role pods --verb=list,watch --resource=pods
            {self.kubectl} create role exec --verb=get,create --resource=pods/exec
            {self.kubectl} create role events --verb=list --resource=events
            for role in jobs pods exec events; do {self.kubectl} create rolebinding $role --role=$role --user=user; done
            {self.kubectl} create secret generic keys --from-literal=ANTHROPIC_API_KEY={model.KEY} \\
                --from-literal=ANTHROPIC_BASE_URL=http://{node.GATEWAY}:{model.PORT} \\
                --from-literal=OLLAMA_HOST=http://{node.GATEWAY}:{model.PORT} --from-literal=CLYDE_NO_UPDATE_CHECK=1
        """)
        node.until_it_works(f"{self.kubectl} get serviceaccount default")
        self.declare()
        model.asked.clear()
        model.answered.clear()
        model.may_go_on.set()

    def declare(self, program: Path = HERE / "bin/clyde", **changes: object) -> None:
        mount = {"name": "clyde", "mountPath": "/usr/local/bin/clyde", "readOnly": True}
        pod = {
            "volumes": [{"name": "clyde", "hostPath": {"path": str(program)}}],
            "containers": [{"name": "clyde", "volumeMounts": [mount]}],
        }
        cluster = {"context": "user", "namespace": self.name, "image": node.IMAGE, "secret": "keys"} | changes
        confined = 'test "$(id -u)" != 0 -a ! -e /var/run/secrets'
        port = {
            "each": self.items,
            "profile": "ci",
            "prompt": "Port {item}.",
            "verify": f"test -f draft -a -f step1 -a -f step2 && {confined}",
            "attempts": 0,
        }
        settings = {"kubernetes": {"podTemplate": {"spec": pod}, **cluster}, "sessions": {"port": port}}
        (self.home / ".clyde/settings.json").write_text(json.dumps(settings))

    def spawn(self, line: str) -> "subprocess.Popen[str]":
        environment = {name: os.environ[name] for name in ("PATH", "KUBECONFIG")} | {
            "HOME": str(self.home),
            "ANTHROPIC_API_KEY": self.key,
            "ANTHROPIC_BASE_URL": self.url,
            "OLLAMA_HOST": self.url,
            "CLYDE_NO_UPDATE_CHECK": "1",
        }
        pipe, words = subprocess.PIPE, ["clyde", *line.split()]
        return subprocess.Popen(
            words, cwd=self.root, env=environment, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe, text=True
        )

    def clyde(self, line: str, code: int = 0, says: str = "") -> str:
        process = self.spawn(line)
        out, errors = process.communicate(timeout=900)
        assert process.returncode == code and says in errors, f"{line}: {process.returncode}\n{out[-2000:]}\n{errors}"
        return out

    def pods(self) -> list[Any]:
        return list(json.loads(sh(f"{self.kubectl} get pods -o json"))["items"])

    def until_halfway(self, up: "subprocess.Popen[str]", requests: int) -> None:
        until("the second steps", lambda: model.items_at(2) >= requests or up.poll() is not None)
        assert up.poll() is None, up.communicate()

    def until_first_steps_are_back(self) -> None:
        for item in self.items:
            while "took step 1" not in self.clyde(f"log port/{item} --full"):
                time.sleep(0.3)

    def require_empty(self) -> None:
        assert sh(f"{self.kubectl} get jobs,pods -o name") == ""

    def halfway(self) -> "subprocess.Popen[str]":
        """Runs until each first step has come back, and each second request is held."""
        model.may_go_on.clear()
        up = self.spawn(UP)
        self.until_halfway(up, len(self.items))
        self.until_first_steps_are_back()
        return up

    def until_finished_alone(self) -> None:
        model.may_go_on.set()
        for pod in self.pods():
            node.until_it_works(f"{self.kubectl} exec {pod['metadata']['name']} -- grep '\"requests\":3' spent")

    def require_done(self, rows: list[Any], repeated: int = 0) -> None:
        """Each item's last `repeated` replies were lost, and have been paid for twice."""
        assert [row["item"] for row in rows] == self.items
        for row in rows:
            item, worktree = row["item"], Path(row["worktree"])
            assert (row["outcome"], row["verify"], row["filesChanged"]) == ("done", "passed", 2), row
            assert [(worktree / name).read_text() for name in ("step1", "step2")] == [f"{item}\n"] * 2
            journal = json.loads(self.clyde(f"export port/{item}"))["journal"]
            said = re.findall(r"Port \w+\.|took step \d|Ported \w+\.", json.dumps(journal["entries"]))
            assert said == [f"Port {item}.", "took step 1", "took step 2", f"Ported {item}."], said
            assert sum(it["usage"]["outputTokens"] for it in journal["charges"]) == 10 * (3 + repeated), journal["charges"]
            assert [model.answered[item, step] for step in (1, 2, 3)] == [1] * (3 - repeated) + [2] * repeated
        self.require_empty()


def memory_of_tree(pid: int) -> list[tuple[str, int, int]]:
    """The name, peak resident kilobytes and present private kilobytes of a process and of each of its descendants."""
    status = dict(re.findall(r"(\w+):\s+(\S+)", Path(f"/proc/{pid}/status").read_text()))
    children = subprocess.run(["pgrep", "-P", str(pid)], capture_output=True, text=True, check=False).stdout.split()
    own = (status["Name"], int(status.get("VmHWM", 0)), int(status.get("RssAnon", 0)))
    return [own, *(it for child in children for it in memory_of_tree(int(child)))]


@contextmanager
def container_lives() -> Iterator[list[tuple[float, float]]]:
    """Yields a list that afterwards holds the start and exit of each container that clyde reached, in order."""
    lives: list[tuple[float, float]] = []
    events = subprocess.Popen(["ctr", "--namespace", "k8s.io", "events"], stdout=subprocess.PIPE, text=True)
    yield lives
    events.terminate()
    times: dict[tuple[str, str], float] = {}
    for line in events.communicate()[0].splitlines():
        day, clock, *_, topic, body = line.split(" ", 6)
        event = json.loads(body)
        at = datetime.fromisoformat(f"{day} {clock:0<15.15}").timestamp()
        if event.get("id") in (None, event.get("container_id")):
            times[event.get("container_id"), topic] = at
    own = [container for container, topic in times if topic == "/tasks/exec-added"]
    lives.extend(sorted((times[container, "/tasks/start"], times[container, "/tasks/exit"]) for container in own))


def survives() -> None:
    """50 sessions finish, though 5 pods are deleted in mid-turn and the client is killed."""
    count = int(os.environ.get("SESSIONS", "50"))
    project, deleted = Project("survives", count), min(5, count)
    up = project.halfway()
    memory = memory_of_tree(up.pid)
    print(f"  peak memory with {count} running:", ", ".join(f"{name} {peak >> 10} MB" for name, peak, _ in memory))
    print(f"  private memory of them all: {sum(private for *_, private in memory) / 1024:.0f} MB")
    names = [pod["metadata"]["name"] for pod in project.pods()]
    assert len(names) == count
    published = sh(f"{project.kubectl} get jobs,pods,events -o json")
    assert not any(word in published for word in (USERS_KEY, model.KEY, "Port item", "uncommitted", "item0"))
    sh(f"{project.kubectl} delete pods {' '.join(names[:deleted])}")
    project.until_halfway(up, count + deleted)

    up.kill()
    up.communicate()
    project.clyde("resume port/item0 -p hello", 1, "is in a pod")
    model.may_go_on.set()
    until("the pods to finish alone", lambda: model.items_at(3) == count)
    assert sh(f"{project.kubectl} logs --selector=app.kubernetes.io/managed-by=clyde --tail=-1") == ""
    assert len(project.pods()) == count
    project.require_done(json.loads(project.clyde("up --json")))
    assert model.items_at(2) == count + deleted


def cancels() -> None:
    """Pods that were left are cancelled, and a later run carries on from their work."""
    project = Project("cancels", 2)
    model.may_go_on.clear()
    up = project.spawn(UP)
    project.until_halfway(up, 2)
    up.terminate()
    assert "Left 2 pods" in up.communicate()[1]
    project.clyde("up --cancel", 0, "port/item1: interrupted")
    project.require_empty()
    model.may_go_on.set()
    project.require_done(json.loads(project.clyde(UP)))


def evicts() -> None:
    """A pod that is evicted hands over the replies that it alone has, so none is asked for again."""
    project = Project("evicts", 1)
    up = project.halfway()
    up.send_signal(signal.SIGSTOP)
    sh("kill -KILL $(pgrep --full '^clyde --pod-link')")
    project.until_finished_alone()
    name = project.pods()[0]["metadata"]["name"]
    eviction = json.dumps({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}})
    sh(f"echo '{eviction}' | kubectl create --raw /api/v1/namespaces/evicts/pods/{name}/eviction -f -; sleep 2")
    up.send_signal(signal.SIGCONT)
    out, errors = up.communicate(timeout=900)
    assert up.returncode == 0, errors
    project.require_done(json.loads(out))


def holds() -> None:
    """Work that is lost with its pod is counted, and is done again only once the user has lifted the hold."""
    project = Project("holds", 1)
    up = project.halfway()
    up.kill()
    up.communicate()
    project.until_finished_alone()
    sh("kill -KILL $(pgrep --full '^clyde --pod ')")
    for _ in range(2):
        project.clyde(UP, 1, "with the work of 2 requests")
        project.require_empty()
    project.clyde("up --unhold", 0, "no longer held")
    project.require_done(json.loads(project.clyde(UP)), repeated=2)


def fences() -> None:
    """A pod that is deleted by force, and does not end, has no successor until the user has lifted the hold."""
    project = Project("fences", 1)
    up = project.halfway()
    up.kill()
    up.communicate()
    # A process that is stopped cannot heed SIGTERM, so it lasts until it is killed.
    process = sh("pgrep --full '^clyde --pod '").strip()
    sh(f"kill -STOP {process}; {project.kubectl} delete pods --all --force")
    for line in (UP, "up --cancel", "resume port/item0 -p hello"):
        project.clyde(line, 1, "nothing shows that it has stopped")
    project.require_empty()
    sh(f"kill -KILL {process} || true")
    project.clyde("up --unhold port", 0, "no longer held")
    model.may_go_on.set()
    project.require_done(json.loads(project.clyde(UP)))


def workflow() -> None:
    """The clyde commands of the manual's CI workflow run a checkout's family, and land it."""
    project = Project("workflow", 1)
    own = project.home / ".clyde/settings.json"
    settings = json.loads(own.read_text())
    own.unlink()
    settings["sessions"]["port"]["verify"] = "test -f step1 -a -f step2"
    if (HERE / "built.tar").exists():
        settings["kubernetes"] |= {"image": node.import_image(HERE / "built.tar"), "podTemplate": {}}
    (project.root / ".clyde").mkdir()
    (project.root / ".clyde/settings.json").write_text(json.dumps(settings))
    sh(f"cd {project.root}; git add .; git commit -qm declare; git switch --create port-1")
    project.key, project.url = model.KEY, f"http://127.0.0.1:{model.PORT}"
    for line in re.findall(r"run: clyde (.*)", (HERE / "up-in-ci.yml").read_text()):
        project.clyde(line)
    assert sh(f"git -C {project.root} show port-1:step2") == "item0\n"
    project.require_empty()


def refuses() -> None:
    """Each fault that this cluster can have is told. It has no cgroups, so no pod runs out of memory."""
    project = Project("refuses", 2)
    other = HERE / "refuses/other-clyde"
    sh(f"printf '#!/bin/sh\\necho this is clyde 0.0.1+1 >&2; exit 2' > {other}; chmod 755 {other}")

    def fails(told: str) -> None:
        began = time.monotonic()
        project.clyde(f"{UP} --jobs 1", 1, told)
        print(f"  {time.monotonic() - began:.1f} s: {told}")
        project.require_empty()

    faults: list[tuple[dict[str, object], str]] = [
        ({"resources": {"limit": {"memory": "1Gi"}}}, "unknown field"),
        ({"context": "missing"}, "kubectl has no cluster to use"),
        ({"namespace": "default"}, "you may not create jobs"),
        ({"secret": "missing"}, "there is no Secret missing"),
        ({"image": "127.0.0.1:9/missing:1"}, "cannot be pulled"),
        ({"image": node.PAUSE_IMAGE}, "clyde cannot start in the image"),
        ({"podTemplate": {"spec": {"volumes": [{"name": "work", "secret": {"secretName": "npmrc"}}]}}}, '"npmrc" not found'),
    ]
    for changes, told in faults:
        project.declare(HERE / "bin/clyde", **changes)
        fails(told)
    project.declare(other)
    fails("has another version of clyde: 0.0.1+1")
    project.declare()
    for pods in (0, 1):
        sh(f"{project.kubectl} delete quota --all; {project.kubectl} create quota few --hard=pods={pods}")
        until("the quota", lambda: sh(f"{project.kubectl} get quota few -o jsonpath={{.status.hard}}"))
        if pods == 0:
            fails("quota is full")
    project.require_done(json.loads(project.clyde(UP, 0, "quota is full")))


def life() -> None:
    """How long a pod's container lives, with 5,000 files and a model that answers at once."""
    project = Project("life", 5, files=5_000)
    with container_lives() as spans:
        rows = json.loads(project.clyde(f"{UP} --jobs 1"))
    project.require_done(rows)
    lives = [end - start for start, end in spans]
    print(f"  from its start to its exit: median {statistics.median(lives):.2f} s, worst {max(lives):.2f} s")
    print(f"  of which its session worked: median {statistics.median(row['seconds'] for row in rows):.2f} s")


SCENES = {scene.__name__: scene for scene in (survives, cancels, evicts, holds, fences, workflow, refuses, life)}
if __name__ == "__main__":
    chosen = [SCENES[name] for name in sys.argv[1:] or SCENES]
    node.start()
    model.start()
    for scene in chosen:
        print(f"{scene.__name__}: {scene.__doc__}")
        start = time.monotonic()
        scene()
        print(f"  passed in {time.monotonic() - start:.0f} s")
