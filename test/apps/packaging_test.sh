#!/usr/bin/env bash
# Each way of getting Rondo gives Rondo::rondo to a program outside the checkout.
set -euo pipefail

build=$(realpath "$1/..")
checkout=$(realpath "$(dirname "$0")/../..")
for tool in cpack dpkg-deb dpkg-shlibdeps file git ninja pkg-config; do
  command -v "$tool" >/dev/null || { echo "skipped: $tool is not installed" && exit 77; }
done
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
cp -r "$checkout/test/apps/consumer" .
CXX=$(sed -n 's/^CMAKE_CXX_COMPILER:[A-Z]*=//p' "$build/CMakeCache.txt")
export CXX

fail() { echo "$*" >&2 && exit 1; }
consume() {
  cmake -S consumer -B "$1" -G Ninja --log-level=WARNING "${@:2}"
  cmake --build "$1" --parallel 2
  [[ $("$build/apps/rondo-run" -n 2 --no-tag "$1/consumer" | uniq) == "the mean rank is 0.5" ]] || fail "$1 is wrong"
}

echo "== the program is the README's"
# shellcheck disable=SC2016 # The backquotes are Markdown's.
sed -n '/^```cpp$/,/^```$/p' "$checkout/README.md" | sed '1d;$d' |
  diff - <(sed -n '/^asio::awaitable<void> train/,/^}/p' consumer/main.cpp)

echo "== cmake --install, and then moved"
cmake --install "$build" --prefix "$work/installed" >/dev/null
mv installed prefix
prefix/bin/rondo-run -n 1 true
consume from-prefix -DCMAKE_PREFIX_PATH="$work/prefix"

echo "== pkg-config"
export PKG_CONFIG_PATH
PKG_CONFIG_PATH=$(dirname "$(find "$work/prefix" -name rondo.pc)")
read -ra flags < <(pkg-config --cflags --libs rondo)
"$CXX" -std=c++20 "$checkout/test/apps/tutorial/blocking.cpp" "${flags[@]}" -o blocking
[[ $(./blocking) == "there are 1 ranks, which add up to 0" ]] || fail "the program from pkg-config is wrong"
version=$(pkg-config --modversion rondo)
macros=$("$CXX" -std=c++20 -Iprefix/include -E -P -include rondo/version.hpp -x c++ - \
  <<<'RONDO_VERSION_STRING RONDO_VERSION_MAJOR RONDO_VERSION_MINOR RONDO_VERSION_PATCH' | xargs)
[[ $macros == "$version ${version//./ }" ]] || fail "version.hpp says $macros, and CMakeLists.txt $version"

echo "== an older C++ gets one error"
for each in prefix/include/rondo/*.hpp; do
  if "$CXX" -std=c++17 -fsyntax-only -Iprefix/include -x c++ - <<<"#include <${each#*include/}>" 2>errors; then
    fail "$each compiled"
  fi
  [[ $(grep -c error: errors) == 1 && $(<errors) == *"needs C++20"* ]] || fail "$each: $(<errors)"
done

if grep -qx 'RONDO_CUDA:BOOL=ON' "$build/CMakeCache.txt"; then
  echo "== the component cuda"
  cmake -S consumer -B from-prefix --log-level=WARNING -DWITH_CUDA=ON
  cmake --build from-prefix --target cuda_consumer
  from-prefix/cuda_consumer | grep -E '^(the stream is idle|.*\(cudaError(InsufficientDriver|NoDevice)\))$'
fi

echo "== the Debian package"
cpack --config "$build/CPackConfig.cmake" -B package
depends=$(dpkg-deb --field package/rondo_*.deb Depends)
for package in 'libboost[0-9.]*-dev' libfmt-dev libhwy-dev libspdlog-dev libssl-dev libc6; do
  [[ $depends =~ $package ]] || fail "Depends lacks $package: $depends"
done
dpkg-deb --extract package/rondo_*.deb unpacked
consume from-package -DCMAKE_PREFIX_PATH="$work/unpacked/usr"

echo "== a program compiled differently does not link"
link_probe() {
  "$CXX" -std=c++20 -O2 -fPIC -ffunction-sections -fdata-sections -Wl,--gc-sections -Iprefix/include "$@" \
    -include "${header:-rondo/detail/build_check.hpp}" probe.cpp "$(find prefix -name librondo.a)" \
    -lspdlog -lfmt -lhwy -lssl -lcrypto -o probe 2>errors
}
rejects() {
  if link_probe "${@:2}"; then fail "linked despite ${*:2}"; fi
  grep -q "rondo_was_built_differently::this_programs_$1" errors || fail "$1 is not named: $(<errors)"
}
echo "int main() {}" >probe.cpp
link_probe || fail "$(<errors)"
rejects BOOST_ASIO_HAS_THREADS -DBOOST_ASIO_DISABLE_THREADS
rejects BOOST_ASIO_HAS_EPOLL -DBOOST_ASIO_DISABLE_EPOLL -shared
rejects BOOST_ASIO_HAS_IO_URING -DBOOST_ASIO_HAS_IO_URING -flto
for macro in ENABLE_HANDLER_TRACKING SEPARATE_COMPILATION USE_TS_EXECUTOR_AS_DEFAULT RECYCLING_ALLOCATOR_CACHE_SIZE; do
  rejects "BOOST_ASIO_$macro" "-DBOOST_ASIO_$macro"
done
rejects BOOST_VERSION -DBOOST_VERSION_HPP -DBOOST_VERSION=999900
header=rondo/future.hpp rejects BOOST_ASIO_NO_TYPEID -DBOOST_ASIO_NO_TYPEID=

echo "== a Boost whose private names have changed says so"
mkdir -p changed/boost
cp -r "$("$CXX" -M -x c++ - <<<'#include <boost/asio/version.hpp>' | grep -o '[^ ]*/boost/asio')" changed/boost
grep -rl can_dispatch changed | xargs sed -i s/can_dispatch/may_dispatch/g
if header=rondo/future.hpp link_probe -Ichanged; then fail "it compiled"; fi
grep -q 'This Boost does not fit Rondo' errors || fail "$(<errors)"

echo "== FetchContent, with a macro of the user's, and the Boost headers in NEWEST_BOOST if that is set"
mkdir repository
cp -r "$checkout"/{.cmake,CMakeLists.txt,collectives,net,runtime} repository
git -C repository init --quiet --initial-branch=main
git -C repository add .
git -C repository -c user.name=test -c user.email=test@example.invalid commit --quiet --no-gpg-sign -m "Copy Rondo"
cmake -S consumer -B plain -G Ninja -DRONDO_GIT_URL="file://$work/repository" -DCMAKE_CXX_FLAGS= \
  -DCMAKE_EXPORT_COMPILE_COMMANDS=ON | grep 'compiled with -O2'
grep -q -- ' -O2 .*/session.cpp' plain/compile_commands.json || fail "Rondo is not optimised"
if grep -- ' -O2 .*/consumer/main.cpp' plain/compile_commands.json; then fail "the user's flags have changed"; fi
consume fetched -DRONDO_GIT_URL="file://$work/repository" -DRONDO_ASIO_DEFINITIONS=BOOST_ASIO_DISABLE_SMALL_BLOCK_RECYCLING \
  -DCMAKE_UNITY_BUILD=ON -DCMAKE_UNITY_BUILD_BATCH_SIZE=40 -DRONDO_PRECOMPILE=OFF \
  "-DCMAKE_CXX_FLAGS=-O0 ${NEWEST_BOOST:+-isystem $NEWEST_BOOST}" ${NEWEST_BOOST:+-DRONDO_WERROR=ON}
nm --demangle fetched/consumer | grep 'this_programs_BOOST_ASIO_DISABLE_SMALL_BLOCK_RECYCLING.*true'
