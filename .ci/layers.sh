#!/usr/bin/env bash
# A layer of src/ names only itself, and the layers that src/lib.rs declares before it. Within a
# folder, no files import each other in a circle.
source "$(dirname "$0")/common.sh"

allowed=
status=0
for layer in $(sed -n 's/^\(pub \)\?mod \([a-z_]*\);$/\2/p' src/lib.rs); do
    allowed+=${allowed:+|}$layer
    # The fallback stands in for `global`. The public names are those of the top layer.
    folders=$layer
    [[ $layer != global ]] || folders+='|fallback'
    [[ $layer != api ]] || allowed+='|[A-Za-z_]+'
    files=$(find src -name '*.rs' ! -name '*_tests.rs' | grep -E "^src/($folders)(/|\.rs)")
    if grep -HnP "^(?!\s*//).*\bcrate::(?!($allowed)\b)" $files; then
        echo "^ $layer names a layer above it"
        status=1
    fi
done

for file in $(find src -mindepth 2 -name '*.rs' ! -name mod.rs); do
    grep -oP '^(?!\s*//).*\bsuper::\K(\w+|\{[^}]*)' "$file" | grep -oP '\w+' | while read -r name; do
        [[ ! -e ${file%/*}/$name.rs ]] || echo "$file ${file%/*}/$name.rs"
    done || true
done | tsort >/dev/null || status=1
exit $status
