"""Prints the licences of the Rust packages that a release is built from. Equal texts are printed once."""

import json
import re
import subprocess
from collections import defaultdict
from pathlib import Path

NOTICE = re.compile(r"licen[cs]e|copying|copyright|notice", re.IGNORECASE)


def cargo(*args: str) -> str:
    return subprocess.run(["cargo", *args, "--locked", "--features=data"], check=True, stdout=subprocess.PIPE, text=True).stdout


def main() -> None:
    tree = cargo("tree", "--edges=normal", "--prefix=none")
    linked = {" ".join(line.split()[:2]) for line in tree.splitlines()}
    holders: defaultdict[str, list[str]] = defaultdict(list)
    for package in json.loads(cargo("metadata", "--format-version=1", "--filter-platform=host-tuple"))["packages"]:
        name = f"{package['name']} v{package['version']}"
        if name not in linked or not package["source"]:
            continue
        # A package that holds a C library keeps that library's licence in a subfolder.
        files = sorted(Path(package["manifest_path"]).parent.rglob("*"))
        notices = [it for it in files if NOTICE.match(it.name) and it.is_file() and it.suffix != ".rs"]
        texts = [it.read_text(errors="replace").strip() for it in notices]
        for text in dict.fromkeys(texts or ["These packages name their licence, and hold no text of it."]):
            holders[text].append(f"{name} ({package['license']})")
    for text, names in holders.items():
        print("=" * 80, *names, "", text, "", sep="\n")


main()
