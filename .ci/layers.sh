#!/usr/bin/env bash
# A layer of src/ names only itself, and the layers that src/lib.rs declares before it.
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
exit $status
