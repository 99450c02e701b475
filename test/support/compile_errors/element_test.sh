#!/usr/bin/env bash
# Each use of an unsupported element type gets an error that mentions enable_element.
# The arguments are the compiler, and the include folders with colons between them.
set -euo pipefail
uses=5

errors=$(LC_ALL=C CPATH=$2 "$1" -std=c++20 -fsyntax-only -x c++ - 2>&1 <<'END' || true
#include <rondo/communicator.hpp>

struct point { float x, y; };

void misuse(rondo::communicator& comm, std::vector<point>& points, const std::vector<std::string>& names) {
  comm.async_broadcast(points, 0);
  comm.async_send(names, 0);
  comm.allocate<point>(1);
  comm.allocate<std::string>(1);
  rondo::reduction::of<point>([](point left, point) { return left; });
}
END
)

# The lines of the source above that have an error, in whose text or notes the word comes.
helpful=$(awk -F: '/^<stdin>:.* error: / {line = $2} line && /enable_element/ {print line}' <<<"$errors" | sort -u | wc -l)
if ((helpful != uses)); then
  echo "$errors"
  echo "$helpful of $uses errors mention enable_element"
  exit 1
fi
