#!/usr/bin/env bash
# Jobs on emulated networks that are long, capped and lossy. How fast they run is for the benchmarks.
# shellcheck source=launchers/common.sh
source "$(dirname "$0")/launchers/common.sh"
isolate "$@"
apps=$(realpath "$1")
far_hosts=("$(dirname "$0")/../support/far_hosts/run" "$apps/../test/far_router")
SITES=0 "${far_hosts[@]}" true || skip "this user may not make TUN devices"
export RONDO_TIMEOUT=120s

# job RANKS PROGRAM ARGUMENTS... deals the ranks to the hosts of $SITES in turn.
job() {
  # shellcheck disable=SC2016 # Each rank's shell expands it.
  local on_host='RONDO_ROOT=192.0.2.1:4000 exec ip netns exec "host$((RONDO_RANK % $0))" "$@"'
  "${far_hosts[@]}" "$apps/rondo-run" --no-tag -n "$1" sh -c "$on_host" "$(wc -w <<< "$SITES")" "$apps/$2" "${@:3}" \
    > "$scratch/out" 2>&1 || fail "$2 failed"
}
fail() { echo "line ${BASH_LINENO[-2]}: $*" && tail -n 40 "$scratch/out" && exit 1; }
shows() { grep -Eq -- "$1" "$scratch/out" || fail "nothing matches '$1'"; }

echo "uneven sites are found, whatever the order of ranks, and all ranks hold one model"
SITES='0 1 0 1 0' RTT_MS=50 RONDO_LOG=info job 6 rondo-perf all_reduce -b 1K -e 1K -n 1 -w 0
for rank in 0 2 4 5; do shows "rondo $rank\].* RONDO_SITE=0 "; done
for rank in 1 3; do shows "rondo $rank\].* RONDO_SITE=1 "; done
shows 'RONDO_NETWORK=[^,]+,[^,]+,50ms,'
[[ $(grep -o 'RONDO_NETWORK=.*' "$scratch/out" | sort | uniq -c) =~ ^\ *6\ [^[:space:]]+$ ]] || fail "the models differ"

echo "every collective is right over several streams that lose packets"
for collective in all_reduce broadcast reduce all_gather reduce_scatter all_to_all sendrecv; do
  SITES='0 1 0 2' RTT_MS=2 LOSS_PERCENT=0.5 RONDO_STREAMS=3 RONDO_NETWORK=50us,10Gbit/s,10ms,1Gbit/s RONDO_LOG=debug \
    job 5 rondo-perf "$collective" -b 1K -e 4M -f 64 -n 1 -w 0
  shows 'stream 2 to rank'
done

echo "the doctor shows sites, and the streams that capped flows call for"
# A busy machine may slow one pair down, which is no fault of the doctor's.
(SITES='0 1 0' RTT_MS=20 FLOW_MBIT=20 job 3 rondo-doctor) || shows '^SLOW: '
shows '^site 0: ranks 0 2$'
shows '^site 1: ranks 1$'
shows 'then between sites: .*,20ms,'
shows '^ +0 +1 +tcp .*; ([2-9]|1[0-6]) streams$'
