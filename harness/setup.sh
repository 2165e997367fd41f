#!/bin/sh
# Installs whatever a target of the Makefile lacks, and says so first.
# Usage: sh harness/setup.sh bench|test|profiles|arm|site|lint
set -eu

purpose=$1
rust=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' "$(dirname "$0")/../Cargo.toml")
PATH="$HOME/.cargo/bin:$PATH"

has() { command -v "$1" >/dev/null 2>&1; }

fail() {
    echo "setup: $1" >&2
    exit 2
}

as_root() {
    if [ "$(id -u)" -eq 0 ]; then "$@"; else sudo "$@"; fi
}

rust_is_new_enough() {
    has cargo && cargo --version 2>/dev/null |
        awk -F '[ .]' -v minor="${rust#1.}" '$3 >= minor { ok = 1 } END { exit !ok }'
}

# Prints those of its arguments that the command `installed` does not find.
missing() {
    for package in "$@"; do installed "$package" || printf '%s ' "$package"; done
}

apt_install() {
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends "$@"
}

# shellcheck disable=SC2086 # A list of packages is split on purpose.
debian() {
    installed() { dpkg-query -W -f '${Status}' "$1" 2>/dev/null | grep -q 'ok installed'; }
    wanted="gcc libc6-dev pkg-config libopenblas-dev pocl-opencl-icd ca-certificates"
    # A vendor's driver may bring its own loader, which this package would replace.
    /sbin/ldconfig -p | grep -q libOpenCL.so.1 || wanted="$wanted ocl-icd-libopencl1"
    rust_is_new_enough || wanted="$wanted curl"
    case $purpose in
    test) wanted="$wanted python3-numpy procps git" ;;
    profiles) wanted="$wanted mesa-opencl-icd opencl-c-headers" ;;
    arm) wanted="$wanted qemu-user gcc-aarch64-linux-gnu libc6-dev-arm64-cross" ;;
    lint | site) wanted="$wanted python3-venv" ;;
    esac
    [ "$purpose" != site ] || has google-chrome || has chromium || wanted="$wanted chromium"
    packages=$(missing $wanted)
    if [ -n "$packages" ]; then
        echo "setup: installing with apt-get: $packages" >&2
        as_root apt-get update -qq
        apt_install $packages
    fi
    # Debian has not packaged it since version 12.
    if [ "$purpose" = test ] && ! has oclgrind && apt-get install -s oclgrind >/dev/null 2>&1; then
        echo "setup: installing with apt-get: oclgrind" >&2
        apt_install oclgrind
    fi
}

# shellcheck disable=SC2086
arch_linux() {
    installed() { pacman -T "$1" >/dev/null; }
    wanted="gcc pkgconf openblas ocl-icd pocl curl"
    [ "$purpose" = bench ] || wanted="$wanted python-numpy procps-ng git"
    [ "$purpose" != site ] || wanted="$wanted chromium"
    [ "$purpose" != profiles ] || wanted="$wanted opencl-mesa opencl-headers"
    packages=$(missing $wanted)
    [ -n "$packages" ] || return 0
    echo "setup: installing with pacman: $packages" >&2
    as_root pacman -S --needed --noconfirm $packages ||
        fail "pacman failed; bring the system up to date with 'pacman -Syu', and try again"
}

# Accelerate and OpenCL are part of the system.
macos() {
    xcode-select -p >/dev/null 2>&1 || fail "run 'xcode-select --install' first"
    if [ "${POCL:-}" = 1 ] && ! brew list pocl >/dev/null 2>&1; then
        echo "setup: installing with brew: pocl opencl-icd-loader" >&2
        brew install pocl opencl-icd-loader
    fi
    [ "$purpose" != bench ] || return 0
    for python in python3 /opt/homebrew/bin/python3; do
        "$python" -c 'import numpy, sys; sys.exit(sys.version_info < (3, 10))' 2>/dev/null && return 0
    done
    has brew || fail "the tests need Python 3.10 or later with NumPy; install that, or Homebrew"
    echo "setup: installing with brew: python numpy" >&2
    brew install python numpy
}

if [ "$(uname)" = Darwin ]; then
    macos
elif has apt-get; then
    debian
elif has pacman; then
    arch_linux
else
    echo "setup: this system is unknown; it needs a C compiler, pkg-config, OpenBLAS and an" \
        "OpenCL driver, and for the tests Oclgrind and NumPy" >&2
fi

if [ "$purpose" = test ] && [ "$(uname)" = Linux ] && ! has oclgrind; then
    echo "setup: the race tests are left out, since this system has no package of Oclgrind;" \
        "build it from github.com/jrprice/Oclgrind to run them" >&2
fi

rust_is_new_enough && exit 0
echo "setup: installing stable Rust with rustup, under ~/.cargo and ~/.rustup" >&2
if has rustup; then
    rustup toolchain install stable
else
    curl --proto '=https' --tlsv1.2 -sSf https://sh.rustup.rs | sh -s -- -y --no-modify-path
fi
rust_is_new_enough || fail "Rust $rust or later is needed; run 'rustup default stable'"
