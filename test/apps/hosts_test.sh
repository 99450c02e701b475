#!/usr/bin/env bash
# ring_demo and elastic_training on four hosts: network namespaces on a bridge, set up as awkwardly as real ones are.
# shellcheck source=launchers/common.sh
source "$(dirname "$0")/launchers/common.sh"
isolate "$@"
export RONDO_TIMEOUT=60s

holders=()
ip link add bridge type bridge
ip link set bridge up

on() { nsenter --target "${holders[$1]}" --net --uts "${@:2}"; }

for host in 0 1 2 3; do
  unshare --net --uts bash -c "hostname host$host; touch '$scratch/up$host'; exec sleep infinity" &
  holders+=($!)
  until [[ -e $scratch/up$host ]]; do sleep 0.01; done
  ip link add "port$host" type veth peer name eth0 netns "${holders[host]}"
  ip link set "port$host" master bridge up
  on "$host" sh -c 'ip link set lo up && ip link set eth0 addrgenmode none &&
    echo 0 > /proc/sys/net/ipv6/conf/eth0/accept_dad && ip link set eth0 up'
done

# Gives each host's eth0 these addresses and no others. N stands for its number, from 1.
set_addresses() {
  for host in 0 1 2 3; do
    on "$host" ip address flush dev eth0
    for address; do
      on "$host" ip address add "${address/N/$((host + 1))}" dev eth0
    done
  done
}

# Starts ring_demo on a host, with its output in $scratch/out<host>.
ranks=()
start() {
  on "$1" "$ring_demo" "${@:2}" > "$scratch/out$1" 2>&1 &
  ranks[$1]=$!
}

# Waits for these hosts' ranks, which must all end with this status and have printed these words.
expect() {
  local wanted=$1 words=$2 status
  for host in "${@:3}"; do
    status=0
    wait "${ranks[host]}" || status=$?
    if ((status != wanted)) || [[ ! $(< "$scratch/out$host") =~ $words ]]; then
      echo "host$host ended with $status; expected $wanted and /$words/" && tail -n 20 "$scratch"/out?
      exit 1
    fi
  done
}

expect_success() {
  echo "$1"
  for host in 3 1 0 2; do start "$host" --rank "$host" --size 4 --root "$2" --bytes 4M --iterations 1; done
  expect 0 'over tcp' 0
  grep -q 'Result verified' "$scratch/out0"
  expect 0 '' 1 2 3
}

set_addresses 10.0.0.N/24
expect_success IPv4 10.0.0.1:4000
export RONDO_SECRET=ours
set_addresses fd00::N/64
expect_success IPv6 '[fd00::1]:4000'
set_addresses fe80::N/64
expect_success 'link-local IPv6' '[fe80::1%eth0]:4000'

set_addresses 10.0.0.N/24
on 0 ip address add fd00::1/64 dev eth0 nodad
on 2 ip address add fd00::3/64 dev eth0 nodad
for host in 0 1 2 3; do
  # An interface that sorts first, with the same address everywhere, and one that leads nowhere.
  for name in docker0 ib0; do on "$host" sh -c "ip link add $name type veth peer name $name-end && ip link set $name up && ip link set $name-end up"; done
  on "$host" ip address add 172.17.0.1/16 dev docker0
  on "$host" ip address add "192.168.0.$((host + 1))/24" dev ib0
done
RONDO_PORT=4001 expect_success 'useless interfaces, and dual-stack beside IPv4' 10.0.0.1:4000

echo 'a host name that maps to 127.0.1.1 at home'
printf '127.0.1.1 host0\n' > "$scratch/hosts_at_home"
printf '10.0.0.1 host0\n' > "$scratch/hosts"
for rank in 0 1; do
  on 0 unshare --mount sh -c "mount --bind '$scratch/hosts_at_home' /etc/hosts &&
    exec '$ring_demo' --rank $rank --size 4 --root host0:4000 --bytes 1M" > "$scratch/out$rank" 2>&1 &
  ranks[rank]=$!
done
for host in 2 3; do start "$host" --rank "$host" --size 4 --root host0:4000 --bytes 1M; done
expect 0 'over shm' 0
expect 0 '' 1 2 3

if command -v nft > /dev/null; then
  for host in 0 1 2 3; do
    on "$host" nft 'add table inet wall; add chain inet wall in { type filter hook input priority 0; };
      add rule inet wall in tcp flags & (syn|ack) == syn tcp dport != 4000 drop'
  done
  RONDO_PORT=4000 expect_success 'a firewall that opens one port' 10.0.0.1:4000
  for host in 0 1 2 3; do on "$host" nft flush ruleset; done
else
  echo 'skipped: the firewall, since nft is not installed'
fi

echo 'an interface list that matches nothing on one host'
for host in 0 1; do RONDO_SOCKET_IFNAME=eth$host start "$host" --rank "$host" --size 2 --root 10.0.0.1:4000; done
expect 1 'cannot reach rank 1 .*RONDO_SOCKET_IFNAME.*eth1' 0 1

RONDO_ENCRYPT=1 expect_success 'encrypted' 10.0.0.1:4000

echo 'a rank that is claimed twice'
for host in 0 1 2; do start "$host" --rank $((host > 0)) --size 3 --root 10.0.0.1:4000; done
expect 1 'rank 1 is claimed twice.*(host1.*host2|host2.*host1)' 0 1 2

echo 'rank 0 on two hosts'
for host in 0 1; do start "$host" --rank 0 --size 2 --root 10.0.0.1:4000; done
expect 1 'rank 0 is claimed twice.*host0.*host1' 0 1

echo 'a rank that dies'
for host in 0 1 3; do start "$host" --rank "$host" --size 4 --root 10.0.0.1:4000 --iterations 1000000; done
RONDO_LOG=info nsenter --target "${holders[2]}" --net --uts "$ring_demo" --rank 2 --size 4 --root 10.0.0.1:4000 \
  --iterations 1000000 > "$scratch/out2" 2>&1 &
victim=$!
until (($(grep -c 'is reached by' "$scratch/out2") >= 2)); do sleep 0.01; done
kill -KILL "$victim"
expect 1 'rank 2 \(host2\) died' 0 1 3

# The job cannot finish, since it waits for more ranks than there are hosts.
train() {
  RONDO_RANK=$1 RONDO_SIZE=$2 RONDO_ROOT=10.0.0.1:4000 nsenter --target "${holders[$1]}" --net --uts \
    "${ring_demo%/*}/elastic_training" --until-ranks 5 --pause 5 > "$scratch/out$1" 2>&1 &
  ranks[$1]=$!
}
await() {
  for _ in {1..3000}; do
    if grep -qs "$2" "$scratch/out$1"; then return; fi
    sleep 0.01
  done
  echo "host$1 never printed /$2/" && tail -n 20 "$scratch"/out?
  exit 1
}

echo 'a death is proven although some addresses of the dead lead nowhere'
rm "$scratch"/out?
for host in 0 1; do train "$host" 2; done
await 0 'rank 0 of 2'
kill -KILL "${ranks[1]}"
await 0 'rank 0 of 1'
kill "${ranks[0]}"
wait "${ranks[0]}" || true

echo 'of two halves, the one with rank 0 goes on, although an address of each half refuses calls in the other'
rm "$scratch"/out?
for host in 0 1 2 3; do RONDO_UNREACHABLE_TIMEOUT=2s train "$host" 4; done
for host in 0 1 2 3; do await "$host" 'of 4'; done
ip link add island up type bridge
for host in 1 2; do ip link set "port$host" master island; done
expect 1 'has no quorum' 1 2
await 3 'rank 1 of 2'
kill "${ranks[0]}" "${ranks[3]}"
