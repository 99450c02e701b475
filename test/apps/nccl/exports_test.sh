#!/usr/bin/env bash
# libnccl.so.2 exports what its nccl.h declares and nothing but functions like those, and installs where no loader finds it by accident.
set -euo pipefail

build=$(realpath "$1/..")
library=$build/apps/nccl/libnccl.so.2
[[ -e $library ]] || { echo "skipped: libnccl.so.2 needs CUDA's toolkit and nccl.h" && exit 77; }
header=$(sed -n 's/^RONDO_NCCL_INCLUDE_DIR:[A-Z]*=//p' "$build/CMakeCache.txt")/nccl.h

symbols=$(nm --dynamic --defined-only "$library")

echo "== each function of the header"
source "$(dirname "$0")/symbols.bash"
declared_in "$header" | require_exported_by "$library"
echo "== nothing else of the library's"
if grep -vE ' T p?nccl[A-Z]' <<<"$symbols"; then exit 1; fi
echo "== each twin is the same function"
diff <(awk '$3 ~ /^nccl/ { print $1, "p" $3 }' <<<"$symbols") <(awk '$3 ~ /^pnccl/ { print $1, $3 }' <<<"$symbols")

echo "== it has NVIDIA's name, and needs none of NVIDIA's libraries"
dynamic=$(readelf --dynamic "$library")
grep 'SONAME.*\[libnccl.so.2\]' <<<"$dynamic"
if grep -E 'NEEDED.*lib(cuda|nccl)' <<<"$dynamic"; then exit 1; fi

if grep -q '^RONDO_INSTALL:BOOL=ON' "$build/CMakeCache.txt"; then
  echo "== its own folder"
  prefix=$(mktemp -d)
  trap 'rm -rf "$prefix"' EXIT
  cmake --install "$build/apps/nccl" --prefix "$prefix" >/dev/null
  [[ $(find "$prefix" -name libnccl.so.2) == "$prefix"/*/rondo/nccl/libnccl.so.2 ]]
fi
