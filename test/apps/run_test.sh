#!/usr/bin/env bash
# shellcheck disable=SC2016 # The ranks expand what is in single quotes.
set -euo pipefail

source "$(dirname "$0")/run_checks.bash"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

all_gone() {
  local pid
  while read -r pid; do
    if grep -qs '^State:.[^Z]' "/proc/$pid/status"; then return 1; fi
  done <pids
}

echo "usage"
exits 0 --help
grep -q PROGRAM out
exits 125 -n 2
exits 125 -n 0 true
exits 125 -n 2 --bogus true
exits 0 -n 1 --no-tag -- printf '%s|' -n '[1,2]' '' --help --
same "$(<out)" '-n|[1,2]||--help|--|'

echo "environment"
exits 0 -n 3 sh -c 'echo $RONDO_RANK/$RONDO_SIZE; echo $RONDO_ROOT $RONDO_SECRET >&2'
same "$(sort out | xargs)" "[0] 0/3 [1] 1/3 [2] 2/3"
read -r _ root secret <err
[[ $root =~ ^127\.0\.0\.1:[0-9]+$ && $secret =~ ^[0-9a-f]{64}$ ]] || fail "bad root or secret"
same "$(grep -c "$root $secret" err)" 3
exits 0 -n 1 --no-tag printenv RONDO_SECRET
[[ $(<out) != "$secret" ]] || fail "two jobs share a secret"
RONDO_SECRET=chosen exits 0 -n 1 --no-tag printenv RONDO_SECRET
same "$(<out)" chosen
exits 0 -n 1 ls -l /proc/self/fd/ </dev/null
same "$(grep -c socket: out)" "$(find /proc/self/fd/ -lname 'socket:*' 2>/dev/null </dev/null | wc -l)"

echo "whole lines"
exits 0 -n 4 sh -c 'printf a; sleep 0.1; echo b; head -c 300000 /dev/zero | tr "\0" $RONDO_RANK; echo; printf end'
for rank in 0 1 2 3; do
  same "$(grep "^\[$rank] " out | cut -c5- | tr -s $rank | xargs)" "ab $rank end"
done
same "$(wc -c <out)" $((4 * (7 + 300005 + 8)))
(ulimit -Sn 256 && exits 0 -n 100 --no-tag sh -c 'ulimit -Sn')
same "$(grep -cx 256 out)" 100

echo "input"
exits 0 -n 3 cat <<<"hello"
same "$(<out)" "[0] hello"

echo "programs that cannot run"
exits 127 -n 4 ./absent
same "$(<err)" "rondo-run: cannot run ./absent: No such file or directory"
exits 126 -n 4 "$work"

echo "failures"
exits 7 -n 2 --grace 100 sh -c '
  [ $RONDO_RANK = 1 ] && exit 7
  until grep -q "rank 1 exited with status 7" err; do sleep 0.05; done
  echo diagnosis; exit 1'
same "$(<out)" "[0] diagnosis"
exits 137 -n 2 --grace 0 sh -c '
  if [ $RONDO_RANK = 0 ]; then trap "" TERM; touch deaf; exec sleep 500; fi
  until [ -e deaf ]; do sleep 0.05; done; kill -9 $$'
grep -q "rank 1 was killed by signal 9" err
exits 3 -n 2 --keep-going --grace 0 sh -c '[ $RONDO_RANK = 0 ] && exit 3; sleep 0.5; echo recovered'
same "$(<out)" "[1] recovered"

echo "signals"
"$run" -n 2 sh -c 'trap "echo caught; exit 0" TERM; echo >>ready; while :; do sleep 0.05; done' >out 2>err &
eventually has_lines 2 ready
kill -TERM $!
wait $!
same "$(sort out | xargs)" "[0] caught [1] caught"

echo "orphans"
family='setsid sleep 500 & echo $! >>pids; echo $$ >>pids'
exits 0 -n 2 sh -c "$family"
all_gone || fail "a grandchild outlived the job"
rm pids
"$run" -n 2 sh -c "$family; wait" >out 2>err &
eventually has_lines 4 pids
kill -KILL $!
wait $! 2>/dev/null || true
eventually all_gone
rm pids
"$run" -n 1 sh -c 'echo $$ >pids; trap "" PIPE; while :; do echo more; done' 2>err | head -1 >out || true
eventually all_gone

echo "binding"
cores=$(env -u OMP_NUM_THREADS nproc)
exits 0 -n $((cores + 1)) --bind --no-tag sed -n 's/^Cpus_allowed_list:.//p' /proc/self/status
same "$(sort -u out | grep -cx '[0-9]*')" "$cores"
