#!/usr/bin/env bash
# A program outside the checkout runs on the packaged crate, and on a git URL. So does one
# that reaches granule through a Rust dylib.
source "$(dirname "$0")/common.sh"

programs=$PWD/tests/programs
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

cargo package -q -p granule --allow-dirty --no-verify --target-dir "$scratch/built"
mkdir "$scratch/crate"
tar -xf "$scratch"/built/package/granule-*.crate -C "$scratch/crate" --strip-components=1
du -h "$scratch"/built/package/granule-*.crate

# A repository of its own, since cargo cannot fetch from a shallow clone.
git init -q "$scratch/repository"
git archive HEAD | tar -x -C "$scratch/repository"
git -C "$scratch/repository" add .
git -C "$scratch/repository" -c user.name=ci -c user.email=ci@localhost commit -qm snapshot

cargo new -q --vcs none "$scratch/user"
cp examples/server/*.rs "$scratch/user/src"
cd "$scratch/user"
cargo add -q crossbeam-channel
for source in "--path=$scratch/crate" "--git=file://$scratch/repository"; do
    cargo add -q granule "$source"
    cargo run -q --release
    cargo build -q --release -p granule
    cargo remove -q granule
done

build=(rustc --edition 2024 -O -C prefer-dynamic $(libraries_in target/release))
"${build[@]}" --crate-type dylib --extern granule=target/release/libgranule.rlib "$programs/dylib.rs"
"${build[@]}" --extern dylib=libdylib.so "$programs/dylib_user.rs"
LD_LIBRARY_PATH=.:$(rustc --print target-libdir) ./dylib_user
