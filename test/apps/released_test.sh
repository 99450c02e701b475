#!/usr/bin/env bash
# The examples of the last release compile against today's Rondo, and pass that release's own tests of them.
set -euo pipefail
release=8ff90dd
build=$(realpath "$1/..")
cd "$(dirname "$0")/../.."
command -v pkg-config >/dev/null || { echo "skipped: pkg-config is not installed" && exit 77; }
git cat-file -e "$release" 2>/dev/null || { echo "skipped: this checkout's history lacks $release" && exit 77; }
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
git archive "$release" apps test/apps | tar -x -C "$work"
cd "$work"

cmake --install "$build" --prefix prefix >/dev/null
read -ra flags < <(PKG_CONFIG_PATH=$(dirname "$(find prefix -name rondo.pc)") pkg-config --cflags --libs rondo)
compiler=$(sed -n 's/^CMAKE_CXX_COMPILER:[A-Z]*=//p' "$build/CMakeCache.txt")
# They use fmt::join, which later versions of fmt have moved.
compile() { "$compiler" -std=c++20 -include fmt/ranges.h -I. "$1" "${flags[@]}" -o "prefix/bin/$2"; }

compile test/apps/consumer/main.cpp consumer
[[ $(prefix/bin/rondo-run -n 2 --no-tag prefix/bin/consumer | uniq) == "the mean rank is 0.5" ]]
compile apps/ring_demo/main.cpp ring_demo
prefix/bin/ring_demo -b 1M | grep verified
"$compiler" -std=c++20 -fsyntax-only -w "${flags[@]}" test/apps/consumer/cuda.cpp
for example in elastic_training http_server; do
  compile "apps/examples/$example.cpp" "$example"
  bash "test/apps/${example}_test.sh" "$work/prefix/bin"
done
