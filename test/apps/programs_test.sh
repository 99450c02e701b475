#!/usr/bin/env bash
# ring_demo and rondo-perf, as a user runs them.
set -euo pipefail
PATH=$(realpath "$1"):$PATH
export RONDO_TIMEOUT=2min RONDO_JOIN_TIMEOUT=2min

# expect STATUS PATTERN COMMAND...
expect() {
  local status=0
  output=$("${@:3}" 2>&1) || status=$?
  if ((status != $1)) || [[ ! $output =~ $2 ]]; then
    printf '%s\nended with %s; expected %s and /%s/:\n%s\n' "${*:3}" "$status" "$1" "$2" "$output"
    exit 1
  fi
}

expect 0 'rank 3: \[4, 4, 4, 4\] -> \[10, 10, 10, 10\].*send input\[3\] to rank 1.*1\.500 of the buffer.*verified' ring_demo -i 1
expect 0 verified ring_demo -n 1 -b 4
expect 0 'across 3 ranks.*verified' rondo-run -n 3 ring_demo -b 1001K
expect 0 'HOST:PORT' ring_demo --help
expect 2 'requires --size' ring_demo --rank 1
expect 2 'negative|-1 could not be converted' ring_demo --bytes=-1
expect 1 RONDO_ROOT ring_demo --rank 1 --size 2
expect 1 'no rank' ring_demo --root 127.0.0.1:1
expect 1 'RONDO_TIMEOUT.*soon' env RONDO_TIMEOUT=soon ring_demo

for program in ring_demo rondo-bench rondo-doctor rondo-perf rondo-run; do
  expect 0 "^$program [0-9]+\.[0-9]+\.[0-9]+$" "$program" --version
done
# A sanitizer's allocator ends the program instead, and needs more address space than this.
if (ulimit -v 4000000 && ring_demo --version) &>/dev/null; then
  (
    ulimit -v 4000000
    expect 1 '1099511627776 bytes does not fit in memory' rondo-perf all_reduce -b 1T
    expect 1 '1099511627776 bytes does not fit in memory' ring_demo -n 1 -b 1T
  )
fi

expect 0 'stepfactor' rondo-perf --help
expect 2 'allreduct' rondo-perf allreduct
expect 2 'float8 is not one of' rondo-perf all_reduce -d float8
expect 2 'only collectives have keys' rondo-perf sendrecv --keyed
expect 2 'larger than' rondo-perf all_reduce -b 2K -e 1K
expect 1 'the root is 5' rondo-run -n 2 rondo-perf broadcast -b 8 -e 8 -r 5
expect 0 'busbw.*#wrong.*Out of bounds values : 0 OK' rondo-run -n 3 rondo-perf allreduce -b 0 -e 4K -f 16 -d all -o all -n 1 -w 0
for collective in broadcast reduce reduce_scatter all_gather gather scatter all_to_all sendrecv barrier; do
  for transport in shm tcp; do
    expect 0 '"bytes":[0-9]+,.*"time_us":[0-9.]+,.*"busbw_gbps":[-0-9.e]+,"wrong":0,' env RONDO_TRANSPORT=$transport \
      rondo-run -n 3 rondo-perf "$collective" -b 12 -e 1M -f 256 -d half -o avg -r 1 -n 2 -w 1 --allocate --json
  done
done

# On 4 ranks the bus bandwidth of an all-reduce is 1.5 times bytes over time.
expect 0 '"bytes":1048576' rondo-run -n 4 rondo-perf all_reduce -b 1M -e 1M --json
[[ $output =~ \"time_us\":([0-9.]+),.*\"busbw_gbps\":([-0-9.e]+),\"wrong\":0,\"in_place ]]
awk -v time="${BASH_REMATCH[1]}" -v bus="${BASH_REMATCH[2]}" \
  'BEGIN { ratio = bus * time * 1000 / 1048576; exit !(ratio > 1.499 && ratio < 1.501) }'

expect 0 '0 OK' rondo-run -n 128 rondo-perf barrier -n 1 -w 0
