"""Starts Kubernetes in the working folder. It needs the namespaces that run.py makes, and ends with them."""

import hashlib
import json
import os
import re
import shutil
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

HERE = Path.cwd()
TOOLS = Path(os.environ["CLUSTER_DIR"]) / "root"
NODE_ADDRESS = "10.77.0.1"
# Where pods reach a server of the test's.
GATEWAY = "10.79.0.1"
IMAGE = "clyde.test/tools:1"
PAUSE_IMAGE = "clyde.test/pause:1"


def sh(script: str) -> str:
    ran = subprocess.run(["bash", "-ec", script], capture_output=True, text=True, check=False)
    assert ran.returncode == 0, f"{script}\n{ran.stdout}{ran.stderr}"
    return ran.stdout


def until(what: str, holds: Callable[[], object], seconds: float = 600) -> None:
    """The limit only keeps a broken test from hanging."""
    deadline = time.monotonic() + seconds
    while not holds():
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.3)


def until_it_works(script: str) -> None:
    until(script, lambda: subprocess.run(script, shell=True, capture_output=True, check=False).returncode == 0, 180)


def daemon(line: str) -> None:
    words = line.split()
    with open(f"{words[0]}.log", "wb") as log:
        subprocess.Popen(words, stdin=subprocess.DEVNULL, stdout=log, stderr=log)


def add_image(tag: str, programs: list[str], libraries_of: list[str]) -> None:
    """An image of busybox and some of this machine's programs. With no overlay here, each container copies it."""
    folder = HERE / "images" / re.sub(r"\W", "-", tag)
    files = folder / "files"
    sh(f"mkdir -p {files}/{{bin,usr/local/bin,home/clyde}}; mkdir -m 1777 {files}/tmp; chown 1000 {files}/home/clyde")
    libraries = [it for program in programs + libraries_of for it in re.findall(r"/\S+", sh(f"ldd {program}"))]
    for path in {*programs, *libraries}:
        (files / path[1:]).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, files / path[1:])
    shutil.copy(TOOLS / "bin/busybox", files / "bin")
    for name in set(sh(f"{files}/bin/busybox --list").split()) - {"busybox"}:
        (files / "bin" / name).symlink_to("busybox")
    sh(f"tar -C {files} -cf {folder}/layer.tar .")
    digest = hashlib.sha256((folder / "layer.tar").read_bytes()).hexdigest()
    config = {
        "architecture": sh("dpkg --print-architecture").strip(),
        "os": "linux",
        "config": {"Entrypoint": ["sleep", "1000000"], "Env": ["PATH=/usr/local/bin:/usr/bin:/bin", "HOME=/home/clyde"]},
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{digest}"]},
    }
    (folder / "config.json").write_text(json.dumps(config))
    manifest = [{"Config": "config.json", "RepoTags": [tag], "Layers": ["layer.tar"]}]
    (folder / "manifest.json").write_text(json.dumps(manifest))
    sh(f"tar -C {folder} -cf {folder}.tar manifest.json config.json layer.tar")
    import_image(Path(f"{folder}.tar"))


def import_image(archive: Path) -> str:
    """Returns the image's name."""
    until_it_works(f"ctr --namespace k8s.io images import --snapshotter native {archive}")
    return str(json.loads(sh(f"tar -xOf {archive} manifest.json"))[0]["RepoTags"][0])


def start_api() -> None:
    sh("openssl genrsa -out signing.key 2048")
    Path("tokens.csv").write_text("admin-token,admin,1,system:masters\nuser-token,user,2\n")
    daemon("etcd --data-dir=etcd --unsafe-no-fsync")
    daemon(
        f"kube-apiserver --etcd-servers=http://127.0.0.1:2379 --advertise-address={NODE_ADDRESS} --cert-dir=api-certs"
        " --token-auth-file=tokens.csv --authorization-mode=RBAC --service-cluster-ip-range=10.78.0.0/24"
        " --service-account-issuer=https://clyde.test --service-account-key-file=signing.key"
        " --service-account-signing-key-file=signing.key --kubelet-preferred-address-types=InternalIP"
    )
    sh("kubectl config set-cluster here --server=https://127.0.0.1:6443 --insecure-skip-tls-verify")
    for user in ("user", "admin"):
        sh(f"kubectl config set-credentials {user} --token={user}-token")
        sh(f"kubectl config set-context {user} --cluster=here --user={user}; kubectl config use-context {user}")


def start_runtime() -> None:
    bridge = {"type": "bridge", "isDefaultGateway": True, "ipam": {"type": "host-local", "subnet": f"{GATEWAY[:-1]}0/24"}}
    Path("cni").mkdir()
    Path("cni/pods.conflist").write_text(json.dumps({"cniVersion": "0.4.0", "name": "pods", "plugins": [bridge]}))
    # A user namespace has no cgroups of its own, and may not lower a process's OOM score.
    Path("containerd.toml").write_text(f"""
        version = 2
        root = "{HERE}/containerd"
        [plugins."io.containerd.grpc.v1.cri"]
        cni = {{ conf_dir = "{HERE}/cni", bin_dir = "{TOOLS}/usr/lib/cni" }}
        containerd = {{ snapshotter = "native" }}
        sandbox_image = "{PAUSE_IMAGE}"
        disable_apparmor = true
        disable_cgroup = true
        disable_hugetlb_controller = true
        restrict_oom_score_adj = true
    """)
    daemon("containerd --config containerd.toml")
    add_image(PAUSE_IMAGE, [], [])
    add_image(IMAGE, ["/usr/bin/bash", "/usr/bin/git"], [f"{HERE}/bin/clyde"])


def start_kubelet() -> None:
    config = {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
        "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
        "authorization": {"mode": "AlwaysAllow"},
        "featureGates": {"KubeletInUserNamespace": True},
        "enforceNodeAllocatable": [],
        "evictionHard": {"memory.available": "10Mi"},
        "imageGCHighThresholdPercent": 100,
        "resolvConf": "",
    }
    off = ["cgroupsPerQOS", "failSwapOn", "localStorageCapacityIsolation", "makeIPTablesUtilChains"]
    Path("kubelet.json").write_text(json.dumps(config | dict.fromkeys(off, False)))
    daemon(
        f"kubelet --config=kubelet.json --kubeconfig=kubeconfig --root-dir={HERE}/kubelet --cert-dir=kubelet-certs"
        f" --hostname-override=node --node-ip={NODE_ADDRESS}"
    )


def start() -> None:
    assert os.getpid() == 1, "start this through run.py"
    sh(f"""
        for folder in /run /var/lib /var/log; do mount -t tmpfs none $folder; done
        ip link set lo up
        ip link add node up type bridge
        ip address add {NODE_ADDRESS}/24 dev node
        ip route add default dev node
    """)
    start_api()
    start_runtime()
    until_it_works("kubectl get --raw /readyz")
    alone = "--kubeconfig=kubeconfig --leader-elect=false --secure-port=0"
    daemon(f"kube-controller-manager {alone} --service-account-private-key-file=signing.key")
    daemon(f"kube-scheduler {alone}")
    start_kubelet()
    until_it_works("kubectl wait node/node --for=condition=Ready --timeout=1s && kubectl get serviceaccount default")
