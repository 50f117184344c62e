#!/usr/bin/env bash
# Usage: run.sh RELEASE ROOT
# Makes a clean Debian 11 in the folder ROOT, if it is not there yet, and runs scenes.py in it on the files
# in the folder RELEASE. The scenes run as an ordinary user, with no network but loopback.
set -euo pipefail
release=$1 root=$2
[ -e "$release/SHA256SUMS" ] || { echo "$release holds no release; run make dist first" >&2; exit 1; }

if [ ! -e "$root/ready" ]; then
    debootstrap --variant=minbase --include=curl,git,python3-venv bullseye "$root"
    chroot "$root" useradd user
    python3 -m pip download --quiet --only-binary :all: --python-version 3.9 --dest "$root/opt/wheels" \
        pip pipx tomli uv
    chroot "$root" python3 -m venv /opt/tools
    chroot "$root" /opt/tools/bin/pip install --quiet --no-index --find-links /opt/wheels pipx uv
    touch "$root/ready"
fi

rm -rf "${root:?}/home" "$root/release"
mkdir -p "$root/home/user" "$root/outside"
chroot "$root" chown user /home/user
cp -r "$release" "$root/release"
cp "$(dirname "$0")/scenes.py" "$(dirname "$0")/../support/reply_stream.py" "$root/opt/"

# Inside a mere chroot the kernel allows no user namespace, and the sandbox is to be tried with one.
# shellcheck disable=SC2016
exec unshare --mount --net --pid --fork --kill-child bash -ec '
    ip link set lo up
    mount --bind "$0" "$0"
    cd "$0"
    mount -t proc proc proc
    mount --rbind /dev dev
    pivot_root . outside
    hash -r
    umount --lazy /outside
    env -i PATH=/opt/tools/bin:/usr/bin:/bin setpriv --reuid user --regid user --clear-groups python3 /opt/scenes.py
' "$root"
