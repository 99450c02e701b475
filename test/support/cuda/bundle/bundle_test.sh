#!/usr/bin/env bash
# The GPU bundle is complete, and its script works. The arguments are the bundle, and then the builds for the emulated
# runtime of the tests, of rondo-perf and of the baselines.
set -euo pipefail
source "$(dirname "$0")/expect.sh"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
bundle=$work/bundle
cp -a "$1" "$bundle"

mebibytes=$(du -sm "$bundle" | cut -f 1)
((mebibytes < 50)) || { echo "The bundle has $mebibytes MiB." && exit 1; }
loader=("$bundle"/lib/ld-linux*.so.*)
for program in "$bundle"/bin/*; do
  loaded=$("${loader[0]}" --library-path "$bundle/lib" --list "$bundle/libexec/${program##*/}")
  outside=$(grep -F '=>' <<<"$loaded" | grep -vF "=> $bundle/lib/" || true)
  [[ $loaded == *libc.so* && -z $outside ]] || { echo "$program needs more than the bundle: $loaded" && exit 1; }
done
grep -qx 'gpu_tests fold_test' "$bundle/suites"
while read -r program suite; do
  [[ -x $bundle/bin/$program ]] || { echo "The bundle lacks $program." && exit 1; }
done <"$bundle/suites"
hide_gpus=(env CUDA_VISIBLE_DEVICES=-1)
expect 77 'skipped: there is no GPU: .' "${hide_gpus[@]}" "$bundle/run"
suite=fold_test
expect 77 "skipped $suite/.*there is no GPU: ." "${hide_gpus[@]}" "$bundle/bin/gpu_tests" "--run_test=$suite"
expect 1 'found no GPU: .' "${hide_gpus[@]}" "$bundle/bin/rondo-perf" all_reduce --device cuda
expect 2 Usage "$bundle/run" 1G

report() { printf '%s\t%s\n' "$@" | awk -F '\t' -f "$bundle/report.awk"; }
expect 0 'kernel: 85.0% of a device copy.*: met.*pipeline: 50.0% of the link.*: MISSED' report 'device copy' 2000 \
  'reduce kernel, float32 sum' 1700 'pinned copy to the device' 20 link 4 'staged pipeline' 2
expect 0 'kernel: not measured.*pipeline: 80.0% of a pinned copy.*: met' report \
  'pinned copy from the device' 10 'pinned copy to the device' 20 link 100 'staged pipeline' 8

ln -sf "$2" "$bundle/bin/gpu_tests"
ln -sf "$3" "$bundle/bin/rondo-perf"
ln -sf "$4" "$bundle/bin/baselines"
echo gpu_tests cuda_contract_test >"$bundle/suites"
expect 0 'Emulated GPU.*Reduce kernel: [0-9.]+% .*Staged pipeline: [0-9.]+% .* 65536 .*10 passed, 0 skipped.* 0 failed' \
  "$bundle/run" tests benchmarks sweeps 65536

# A suite that fails and one that hangs leave the last its turn, and the report has it all.
printf '#!/bin/sh\necho stuck; exec sleep 1000\n' | install /dev/stdin "$bundle/bin/hang"
ln -s /bin/false "$bundle/bin/fail"
ln -s /bin/true "$bundle/bin/pass"
printf '%s\n' fail hang pass >"$bundle/suites"
verdicts='FAILED: fail.*FAILED: hang, stopped after 3 s.*stuck.*passed: pass.*1 passed.* 2 failed'
expect 1 "$verdicts" env -C "$work" "$bundle/run" --report 'a report' --step-limit 3 tests
expect 0 "$verdicts" cat "$work/a report/report.txt"
expect 0 '== hang.*stuck' cat "$work/a report/log.txt"
expect 1 'FAILED: pass.*no time left.*== pytorch' env PYTHON=false "$bundle/run" --limit 2 tests pytorch
expect 0 'skipped: false has no PyTorch|without libnccl' env PYTHON=false "$bundle/run" pytorch

ln -sf /bin/false "$bundle/bin/rondo-perf"
expect 1 'FAILED: link.*Staged pipeline: not measured' "$bundle/run" benchmarks 4096
