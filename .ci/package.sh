#!/usr/bin/env bash
# A program outside the checkout runs on the packaged crate, and on a git URL.
source "$(dirname "$0")/common.sh"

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
    cargo remove -q granule
done
