# shellcheck shell=bash
# What the tests of rondo-run share. Their first argument is the folder of the built programs.

run=$(realpath "$1/rondo-run")

fail() {
  echo "line ${BASH_LINENO[-2]}: $*" >&2
  tail -c 2000 out err >&2
  exit 1
}
same() { [[ $1 == "$2" ]] || fail "got '$1', expected '$2'"; }
exits() {
  local status=0
  timeout 120 "$run" "${@:2}" >out 2>err || status=$?
  same "$status" "$1"
}
eventually() {
  for _ in {1..1200}; do
    if "$@"; then return; fi
    sleep 0.05
  done
  fail "never true: $*"
}
has_lines() { [[ -f $2 && $(wc -l <"$2") == "$1" ]]; }
