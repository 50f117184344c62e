"""Packs an installed tree of clyde as an archive and as a wheel. `make dist` runs this."""

import argparse
import base64
import hashlib
import platform
import shlex
import shutil
import tarfile
import tomllib
import zipfile
from pathlib import Path

SOURCE = Path(__file__).parents[2]
PACKAGE = tomllib.loads((SOURCE / "Cargo.toml").read_text())["package"]


def write_archive(tree: Path, file: Path) -> None:
    def without_owner(member: tarfile.TarInfo) -> tarfile.TarInfo:
        member.uid = member.gid = 0
        member.uname = member.gname = ""
        member.mode = 0o755 if member.mode & 0o100 else 0o644
        return member

    with tarfile.open(file, "w:gz", compresslevel=6) as archive:
        archive.add(tree, file.name.removesuffix(".tar.gz"), filter=without_owner)


def write_wheel(tree: Path, folder: Path, version: str, tag: str) -> None:
    """An installer puts `scripts` in its `bin` and `data` in its prefix, which gives the same tree again."""
    data, info = f"clyde-{version}.data", f"clyde-{version}.dist-info"
    record: list[str] = []
    with zipfile.ZipFile(folder / f"clyde-{version}-{tag}.whl", "w") as wheel:

        def add(name: str, content: bytes, is_program: bool = False) -> None:
            entry = zipfile.ZipInfo(name)
            entry.external_attr = (0o100755 if is_program else 0o100644) << 16
            wheel.writestr(entry, content, zipfile.ZIP_DEFLATED)
            digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
            record.append(f"{name},sha256={digest},{len(content)}\n")

        for file in sorted(file for file in tree.rglob("*") if file.is_file()):
            place = f"scripts/{file.name}" if file.parent == tree / "bin" else f"data/{file.relative_to(tree)}"
            add(f"{data}/{place}", file.read_bytes(), is_program=bool(file.stat().st_mode & 0o100))
        add(f"{data}/data/lib/clyde/wheel", b"This file tells `clyde update` that a wheel installed clyde.\n")
        metadata = (
            f"Metadata-Version: 2.1\nName: clyde\nVersion: {version}\nSummary: {PACKAGE['description']}\n"
            f"License: {PACKAGE['license']}\nDescription-Content-Type: text/markdown\n\n"
        )
        add(f"{info}/METADATA", metadata.encode() + (SOURCE / PACKAGE["readme"]).read_bytes())
        add(f"{info}/WHEEL", f"Wheel-Version: 1.0\nGenerator: clyde\nRoot-Is-Purelib: false\nTag: {tag}\n".encode())
        add(f"{info}/RECORD", "".join([*record, f"{info}/RECORD,,\n"]).encode())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tree", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--glibc", required=True, help="the oldest glibc that the programs run with")
    parser.add_argument("--address", help="where the release will be, as the default of install.sh")
    parser.add_argument("--version")
    args = parser.parse_args()
    version, machine = args.version or PACKAGE["version"], platform.machine()

    write_wheel(args.tree, args.output, version, f"py3-none-manylinux_{args.glibc.replace('.', '_')}_{machine}")
    installer = (SOURCE / "install.sh").read_text()
    if args.address:
        installer = installer.replace("\naddress=\n", f"\naddress={shlex.quote(args.address.rstrip('/'))}\n")
    (args.output / "install.sh").write_text(installer)
    shutil.copy(args.output / "install.sh", args.tree / "lib/clyde")
    write_archive(args.tree, args.output / f"clyde-{version}-linux-{machine}.tar.gz")


main()
