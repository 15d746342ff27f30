# Sourced by every checker. They are written for x86-64 Debian 12.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# Downloads and scratch files.
export PREFIX=$PWD/target/ci
mkdir -p "$PREFIX"
export CARGO_INCREMENTAL=0

# need_packages NAME...: installs Debian packages that are missing.
need_packages() {
    dpkg -s "$@" &>/dev/null && return
    local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq)
    ((EUID == 0)) || apt=(sudo "${apt[@]}")
    "${apt[@]}" update
    "${apt[@]}" install -y --no-install-recommends "$@" >/dev/null
}

# use_target TRIPLE [LINKER [RUNNER]]: makes cargo build for a target, and run tests through RUNNER.
use_target() {
    rustup -q target add "$1"
    set_target "$@"
}

set_target() {
    local setting=CARGO_TARGET_$(tr a-z- A-Z_ <<<"$1")
    export CARGO_BUILD_TARGET=$1
    [[ -z ${2-} ]] || export "${setting}_LINKER=$2"
    [[ -z ${3-} ]] || export "${setting}_RUNNER=$3" "GRANULE_TEST_RUNNER=$3"
}

lint_target() { cargo clippy -q -p granule --all-features -- -D warnings; }

# core_tests [LIBTEST ARGUMENT...]: the tests that mean the same under an emulator, which has
# resident memory and an address space of its own.
core_tests() {
    cargo test -q --no-fail-fast -p granule --lib --test api --test model --test host --test memory -- \
        --skip scenario:: --skip resident:: --skip retention:: --skip refusals:: "$@"
}

# The library that the host tests load.
build_plugin() { cargo build -q -p granule --profile test --example plugin; }

# Prints rustc's flags for the libraries that cargo has built in a profile's folder.
libraries_in() { printf -- '-Ldependency=%s\n' "$1"/build/*/*/out; }
