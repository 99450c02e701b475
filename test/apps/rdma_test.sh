#!/usr/bin/env bash
# The programs over this host's RDMA device. In rxe-vm, also on more devices and without libibverbs.
# shellcheck source=test/apps/launchers/common.sh
source "$(dirname "$0")/launchers/common.sh"
doctor=$(realpath "$1")/rondo-doctor
run=$(realpath "$1")/rondo-run
out=$(mktemp)
trap 'rm "$out"' EXIT

fail() {
  echo "line ${BASH_LINENO[-2]}: $*"
  cat "$out"
  exit 1
}
shows() { grep -Eq -- "$1" "$out" || fail "nothing matches '$1'"; }
works() { "$@" > "$out" 2>&1 || fail "it failed"; }
fails() { if "$@" > "$out" 2>&1; then fail "it succeeded"; fi; }
demo=("$ring_demo" --bytes 1M --iterations 1)
export RONDO_TRANSPORT=ib RONDO_LOG=info RONDO_SOCKET_IFNAME='=lo'

works "$doctor"
grep -q 'a link within this host' "$out" || skip "no RDMA port is usable; rdma/soft_roce runs this in a guest"
shows 'a link within this host works'

echo "ring_demo, a process a rank"
works "$run" -n 3 "${demo[@]}"
shows 'rank 1 is reached by ib \(it is the first choice; on .* MTU [0-9]+\)'

[[ -n ${RXE_INTERFACE:-} ]] || exit 0

echo "the doctor on the choices, and on a low memlock limit"
RONDO_IB_TC=106 works prlimit --memlock=16384 setpriv --bounding-set -ipc_lock "$doctor"
shows 'rxe0 port 1: RoCE v2, GID 1 \(::ffff:192.0.2.1\), MTU 4096'
shows 'traffic class 106, service level 0, timeout 20'
shows 'within this host fails: .*registering [0-9]+ bytes \(RLIMIT_MEMLOCK is 16384 bytes'
RONDO_IB_GID_INDEX=9 works "$doctor"
shows 'rxe0 port 1: not used: it has no GID at RONDO_IB_GID_INDEX=9'
RONDO_IB_PKEY=1 works "$doctor"
shows 'rxe0 port 1: not used: it has no partition key at the index RONDO_IB_PKEY=1'
NCCL_IB_DISABLE=1 RONDO_TRANSPORT='' works "$doctor"
shows 'none: NCCL_IB_DISABLE is set'

echo "without libibverbs"
library=$(LD_DEBUG=libs "$doctor" 2>&1 | awk '/calling init: .*libibverbs.so/ {print $NF}')
# shellcheck disable=SC2016 # The inner shell expands them.
without_library=(unshare --mount sh -c 'mount --bind /dev/null "$0" && exec "$@"' "$library" "${demo[@]}" -n 2)
RONDO_TRANSPORT=ib,tcp works "${without_library[@]}"
shows 'reached by tcp \(not ib: libibverbs does not load'
fails "${without_library[@]}"
shows 'RONDO_TRANSPORT allows only ib, but libibverbs does not load'

echo "two adapters with no path between them"
ip link add left mtu 9000 type veth peer name right mtu 1500
number=0
for end in left right; do
  ip address add "198.51.100.$((++number))/24" dev $end
  ip link set $end up
done
for end in left right; do until ip link show $end | grep -q 'state UP'; do sleep 0.1; done; done
rdma link add rxe1 type rxe netdev left
rdma link add rxe2 type rxe netdev right
# shellcheck disable=SC2016 # The inner shell expands them.
one_each=("$run" -n 2 sh -c 'RONDO_IB_HCA=rxe$((RONDO_RANK + 1)) exec "$@"' sh)
RONDO_TRANSPORT=ib,tcp works "${one_each[@]}" "${demo[@]}"
shows 'reached by tcp \(not ib: .*rxe[12]'
shows 'cannot be reached by RDMA'

echo "two adapters, one for each rank, whose MTUs differ"
for end in left right; do echo 1 > /proc/sys/net/ipv4/conf/$end/accept_local; done
ip neighbour flush all
RONDO_IB_TC=106 RONDO_IB_SL=1 works "${one_each[@]}" "$doctor"
shows '^\[0\] .*reached by ib .*on rxe1 port 1, RoCE v2, GID 1 \(::ffff:198.51.100.1\), MTU 1024'
shows '^\[1\] .*reached by ib .*on rxe2 port 1, RoCE v2, GID 1 \(::ffff:198.51.100.2\), MTU 1024'
shows ' 0 +1 +ib +[0-9.]+ +[0-9.]+ +it is the first choice; on rxe1'
