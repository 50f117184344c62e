#!/bin/sh
# Installs a release of clyde. Every release holds a copy of this script, which `clyde update` runs.
#
# Each version is unpacked into a folder of its own, and PREFIX/bin/clyde is a link into that folder.
# So one rename switches the program, its data helper and the helper's library together.
set -eu

# `make dist DIST_ADDRESS=…` fills this in.
address=

usage() {
    cat <<'END'
Usage: sh install.sh [OPTIONS] [ADDRESS]

ADDRESS is the https address or the folder that holds a release's SHA256SUMS and archive.

  --prefix FOLDER    Install there, and not in ~/.local
  --version VERSION  Install this version, and not the newest that the address has
  --list             Only print the versions that the address has for this system
  --uninstall        Remove clyde, and keep your sessions and settings
END
}

fail() {
    printf 'install.sh: %s\n' "$1" >&2
    exit "${2:-1}"
}

read_arguments() {
    action=install prefix=${HOME-}/.local version=
    while [ $# -gt 0 ]; do
        case $1 in
            --prefix=* | --version=*) option=$1 && shift && set -- "${option%%=*}" "${option#*=}" "$@" && continue ;;
            --prefix) [ -n "${2-}" ] || fail "--prefix needs a folder" 2; prefix=$2 && shift ;;
            --version) [ -n "${2-}" ] || fail "--version needs a version" 2; version=${2#v} && shift ;;
            --list | --uninstall) action=${1#--} ;;
            -h | --help) usage && exit ;;
            -*) fail "there is no option $1; see --help" 2 ;;
            *) address=${1%/} ;;
        esac
        shift
    done
    case $prefix in
        /*) ;;
        \~/*) prefix=$HOME/${prefix#??} ;;
        *) prefix=$PWD/$prefix ;;
    esac
    versions=$prefix/lib/clyde link=$prefix/bin/clyde
}

# A checksum proves nothing if it comes over a connection that someone else can change.
check_address() {
    case $address in
        '') fail "name the address or folder of a release; see --help" 2 ;;
        https://*) ;;
        *://*)
            printf '%s\n' "$address" | grep -Eq '^http://(127\.0\.0\.1|localhost|\[::1\])(:[0-9]+)?(/|$)' ||
                fail "the address must start with https://, unless it is on this machine" 2
            ;;
        /*) ;;
        *) address=$PWD/$address ;;
    esac
}

# Prints one file of the release.
fetch() {
    case $address in
        /*) cat "$address/$1" ;;
        *) curl --fail --silent --show-error --globoff --location --proto-redir =https \
            --connect-timeout 20 --speed-limit 1 --speed-time 60 "$address/$1" ;;
    esac || fail "cannot get $1; check the address and your connection, and try again"
}

# Sets `sums`, and `offered` to the versions for this system, oldest first.
read_release() {
    check_address
    [ "$(uname -s)" = Linux ] || fail "releases are for Linux; build clyde from source with \`make install\`"
    platform=linux-$(uname -m)
    sums=$(fetch SHA256SUMS)
    offered=$(printf '%s\n' "$sums" |
        sed -n "s/^[0-9a-f]\{64\} [ *]clyde-\([0-9][0-9.]*\)-$platform\.tar\.gz$/\1/p" | sort -V)
    [ -n "$offered" ] || fail "the release lists no archive for $platform; check the address, or build clyde from source"
}

# Removes the folder of each version, finished or not, that is neither installed nor running.
prune() {
    in_use=$(readlink -f "$link" /proc/[0-9]*/exe 2>/dev/null || true)
    for old in "$versions"/release-*; do
        case $in_use in *"/${old##*/}/"*) ;; *) rm -rf "$old" ;; esac
    done
}

install() {
    read_release
    version=${version:-$(printf '%s\n' "$offered" | tail -n 1)}
    printf '%s\n' "$offered" | grep -Fqx "$version" ||
        fail "the release has no version $version; --list shows those that it has"
    archive=clyde-$version-$platform.tar.gz

    umask 022
    { mkdir -p "$versions" "$prefix/bin" "$prefix/share" && [ -w "$versions" ] && [ -w "$prefix/bin" ]; } ||
        fail "cannot write in $prefix; run this as its owner, or choose another folder with --prefix"
    exec 9<"$versions"
    flock 9
    trap prune EXIT
    trap 'exit 130' HUP INT TERM
    new=$(mktemp -d "$versions/release-$version-XXXXXX")
    chmod 755 "$new"

    fetch "$archive" >"$new/$archive"
    printf '%s\n' "$sums" | grep -F "$archive" | (cd "$new" && sha256sum --check --status) ||
        fail "$archive does not match its checksum, so nothing was installed; try again, or tell its publisher"
    tar --extract --gzip --no-same-owner --strip-components 1 --file "$new/$archive" --directory "$new" ||
        fail "cannot unpack $archive; check that $prefix has room"
    rm "$new/$archive"
    "$new/bin/clyde" --version >/dev/null ||
        fail "this release does not run on this system; build clyde from source with \`make install\`"
    printf '%s\n' "$address" >"$new/lib/clyde/address"

    cp -R "$new/share/." "$prefix/share/"
    ln -s "$new/bin/clyde" "$new/link"
    # After a power cut, the link must not lead to files that had yet to be written.
    sync --file-system "$new"
    mv -fT "$new/link" "$link"

    echo "Installed clyde $version as $link." >&2
    case :$PATH: in *":$prefix/bin:"*) ;; *) echo "Add $prefix/bin to your PATH to run clyde." >&2 ;; esac
}

uninstall() {
    program=$(readlink "$link" || true)
    case $program in
        */lib/clyde/release-*/bin/clyde) ;;
        *) fail "this script did not install $link; name the folder that it used with --prefix" ;;
    esac
    (cd "${program%/bin/clyde}" && find share -type f) | while IFS= read -r file; do rm -f "$prefix/$file"; done
    rm -rf "$link" "$versions"
    echo "Removed clyde from $prefix. Your sessions and settings stay." >&2
}

# Nothing runs until the last line has arrived, in case the download of this script is cut short.
main() {
    read_arguments "$@"
    case $action in
        install) install ;;
        uninstall) uninstall ;;
        list) read_release; printf '%s\n' "$offered" ;;
    esac
}

main "$@"
