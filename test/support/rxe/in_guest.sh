#!/usr/bin/env bash
# Runs all RDMA tests of the build folder $1 in one guest, where none may be skipped.
set -euo pipefail
here=$(dirname "$(realpath "$0")")
PATH=$PATH:/usr/sbin:/sbin

if [[ -z ${RXE_INTERFACE:-} ]]; then
  for program in qemu-system-x86_64 busybox cpio modprobe rdma apt-get; do
    command -v "$program" > /dev/null || { echo "skipped: $program is not installed" && exit 77; }
  done
  if [[ $(uname -m) != x86_64 ]] || ! grep -qsx ID=debian /etc/os-release; then
    echo "skipped: the guest runs this host's programs on the kernel of Debian for x86-64"
    exit 77
  fi
  RXE_TIMEOUT=540 exec "$here/rxe-vm" bash "$0" "$1"
fi

status=0
check() {
  local start=$SECONDS
  echo "+ $*"
  "$@" || { echo "FAILED with status $?: $*" && status=1; }
  echo "  $((SECONDS - start)) s"
}
check "$1/test/net_tests" --run_test=ib_link_test
check "$1/test/collectives_tests" --run_test=rdma_test
check bash "$here/../../apps/rdma_test.sh" "$1/apps"
exit "$status"
