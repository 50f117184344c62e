#!/usr/bin/env python3
"""Tests `clyde up --on kubernetes` against a real cluster of one node.

    run.py [SCENE...]   the scenes of scenes.py; by default all

The cluster has user, network, mount and process namespaces of its own, so it reaches no other host and ends with
this program. Mapping its users needs root. CLYDE names the program, and CLUSTER_DIR what install.sh has filled.
IMAGE may name the archive of an image that the Containerfile has built, which the scene `workflow` then runs in.
"""

import ctypes
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

CLONE_NEWUSER = 0x1000_0000
# The cluster's root is this user outside. Pods need the ids above it.
OUTER_ID, ID_COUNT = 200_000, 65_536


def enter_namespaces(scratch: Path, tools: Path) -> None:
    """Runs in a child, which stops until its parent has mapped its users."""
    if ctypes.CDLL(None, use_errno=True).unshare(CLONE_NEWUSER) != 0:
        sys.exit(f"cannot make a user namespace: {os.strerror(ctypes.get_errno())}")
    os.kill(os.getpid(), signal.SIGSTOP)
    os.setgroups([])
    os.setresgid(0, 0, 0)
    os.setresuid(0, 0, 0)
    os.chdir(scratch)
    folders = [scratch / "bin", tools / "conda/bin", tools / "root/usr/bin", tools / "root/usr/sbin"]
    path = ":".join([*map(str, folders), "/usr/sbin:/usr/bin:/sbin:/bin"])
    environment = {"PATH": path, "HOME": str(scratch), "CLUSTER_DIR": str(tools), "KUBECONFIG": f"{scratch}/kubeconfig"}
    environment |= {name: os.environ[name] for name in ["SESSIONS"] if name in os.environ}
    isolated = ["unshare", "--net", "--mount", "--pid", "--fork", "--mount-proc", "--kill-child"]
    os.execve("/usr/bin/unshare", [*isolated, "/usr/bin/python3", "-Bu", "scenes.py", *sys.argv[1:]], environment)


def main() -> int:
    if os.geteuid() != 0:
        sys.exit("this needs root, to map the users of the cluster's namespace")
    tools = Path(os.environ["CLUSTER_DIR"]).resolve()
    with tempfile.TemporaryDirectory(prefix="clyde-cluster-") as folder:
        scratch = Path(folder)
        for script in [*Path(__file__).parent.glob("*.py"), Path(__file__).parents[1] / "support/reply_stream.py"]:
            shutil.copy(script, scratch)
        shutil.copy(Path(__file__).parents[2] / "docs/up-in-ci.yml", scratch)
        if "IMAGE" in os.environ:
            shutil.copy(os.environ["IMAGE"], scratch / "built.tar")
        (scratch / "bin").mkdir()
        subprocess.run(["install", "--strip", os.environ["CLYDE"], scratch / "bin/clyde"], check=True)
        os.chown(scratch, OUTER_ID, OUTER_ID)
        scratch.chmod(0o755)
        child = os.fork()
        if child == 0:
            try:
                enter_namespaces(scratch, tools)
            except (OSError, SystemExit) as error:
                print(error, file=sys.stderr)
            os._exit(1)
        if not os.WIFSTOPPED(os.waitpid(child, os.WUNTRACED)[1]):
            return 1
        try:
            for kind in ("uid", "gid"):
                Path(f"/proc/{child}/{kind}_map").write_text(f"0 {OUTER_ID} {ID_COUNT}\n")
            os.kill(child, signal.SIGCONT)
            return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        except BaseException:
            os.kill(child, signal.SIGKILL)
            raise


if __name__ == "__main__":
    sys.exit(main())
