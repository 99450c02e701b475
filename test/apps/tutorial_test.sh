#!/usr/bin/env bash
# The tutorial shows these programs whole, and they print what it says.
set -euo pipefail
PATH=$(realpath "$1"):$(realpath "$1/../test"):$PATH
cd "$(dirname "$0")"
page=../../docs/tutorial.md
export RONDO_TIMEOUT=2min RONDO_JOIN_TIMEOUT=2min

# shellcheck disable=SC2016 # The backquotes are Markdown's.
awk '/^```/ {is_code = /cpp|cmake/; next} is_code' "$page" |
  diff - <(cat tutorial/{CMakeLists.txt,blocking.cpp,awaiting.cpp,surviving.cpp})

# How a death is noticed, and the host's name, vary.
ranks_lines() { grep '^\[' | sed 's/ (.*) died: .*/ died/' | sort; }

# check STATUS PROGRAM [OPTIONS...]
check() {
  local status=0 output
  output=$(rondo-run -n 3 "${@:3}" "tutorial_$2") || status=$?
  diff <(sed -n "\|^\$ rondo-run -n 3 .*\./$2$|,/^\`/p" "$page" | ranks_lines) <(ranks_lines <<<"$output")
  ((status == $1))
}
check 0 blocking
check 0 awaiting
check 137 surviving --keep-going
