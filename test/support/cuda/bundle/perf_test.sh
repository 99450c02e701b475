#!/usr/bin/env bash
# rondo-perf --device cuda, on the emulated runtime. The arguments are rondo-run and that build of rondo-perf.
set -euo pipefail
source "$(dirname "$0")/expect.sh"
launch=$1 perf=$2
brief=(-n 1 -w 0)

expect 2 'tpu is not cpu, cuda or cuda:N' "$perf" all_reduce --device tpu
expect 2 'cuda:1x is not' "$perf" all_reduce --device cuda:1x
expect 2 'needs --device cpu' "$perf" all_reduce --device cuda --allocate
expect 2 'needs --device cpu' "$perf" all_reduce --device cuda --keyed
expect 1 'found no GPU: .*driver' env EMULATED_CUDA_DEVICES=0 "$perf" all_reduce --device cuda
expect 1 'cannot use cuda:4, where the number of GPUs is 4' "$perf" all_reduce --device cuda:4

expect 0 'on GPUs.* 0 OK' "$launch" -n 2 "$perf" all_reduce --device cuda:1 -b 1K -e 1K -d all -o all "${brief[@]}"
for collective in all_reduce broadcast reduce reduce_scatter all_gather gather scatter all_to_all sendrecv barrier; do
  expect 0 ' 0 OK' "$launch" -n 3 "$perf" "$collective" --device cuda -b 0 -e 600K -i 600K -r 1 "${brief[@]}"
done
