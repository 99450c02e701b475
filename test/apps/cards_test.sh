#!/usr/bin/env bash
# Two hosts with two cards each: eth0 on 10.0.0.0/24, and eth1 on 10.1.0.0/24.
# shellcheck source=launchers/common.sh
source "$(dirname "$0")/launchers/common.sh"
require nft nsenter tc
isolate "$@"
add_second_host
node1=$scratch/on_node1
"$node1" ip link add eth1 up type veth peer name eth1 netns $$
ip link set eth1 up
ip address add 10.1.0.1/24 dev eth1
"$node1" ip address add 10.1.0.2/24 dev eth1
until ip link show eth1 | grep -q 'state UP' && "$node1" ip link show eth1 | grep -q 'state UP'; do sleep 0.01; done

sent_by() { awk -v card="$1:" '$1 == card { print $10 }' /proc/net/dev; }

# Sets eth0 and eth1 to the bytes that node0 has sent on each.
job() {
  local arguments=(--size 2 --root 10.0.0.1:4000 --bytes 8M --iterations 5) peer
  eth0=$(sent_by eth0) eth1=$(sent_by eth1)
  "$node1" "$ring_demo" --rank 1 "${arguments[@]}" &
  peer=$!
  "$ring_demo" --rank 0 "${arguments[@]}"
  wait "$peer"
  eth0=$(($(sent_by eth0) - eth0)) eth1=$(($(sent_by eth1) - eth1))
  echo "eth0 sent $eth0 bytes, and eth1 $eth1"
}

echo "only the selected card carries data, also to a root that is named on the other"
RONDO_SOCKET_IFNAME=eth1 job
((eth0 < 100000 && eth1 > 40000000))

echo "connections leave from the selected address, so a firewall on the other network stops nothing"
nft 'add table ip wall; add chain ip wall in { type filter hook input priority 0; }; add rule ip wall in ip saddr 10.0.0.2 drop'
RONDO_SOCKET_IFNAME=eth1 job
nft flush ruleset

echo "both cards are used, each at its own rate"
tc qdisc add dev eth0 root tbf rate 40mbit burst 64kb latency 20ms || skip "this kernel cannot limit rates"
tc qdisc add dev eth1 root tbf rate 160mbit burst 64kb latency 20ms
RONDO_SOCKET_IFNAME=eth0,eth1 RONDO_NETWORK=50us,300Mbit/s job
((eth0 > 2000000 && eth1 > eth0))

# Waits until node0 has sent this many more bytes on the card.
await_traffic() {
  local wanted=$(($(sent_by "$1") + $2)) deadline=$((SECONDS + 120))
  until (($(sent_by "$1") > wanted)); do
    ((SECONDS < deadline)) || { echo "$1 carries nothing" && cat "$scratch"/out? && exit 1; }
    sleep 0.05
  done
}

# lose_card LOST OTHER runs an endless job, in which one card falls silent for a while.
lose_card() {
  local arguments=(--size 2 --root 10.0.0.1:4000 --bytes 1M --iterations 1000000) ranks=()
  export RONDO_NETWORK=50us,300Mbit/s RONDO_UNREACHABLE_TIMEOUT=10s
  "$node1" "$ring_demo" --rank 1 "${arguments[@]}" > "$scratch/out1" 2>&1 &
  ranks+=($!)
  "$ring_demo" --rank 0 "${arguments[@]}" > "$scratch/out0" 2>&1 &
  ranks+=($!)
  await_traffic "$1" 3000000
  "$node1" ip link set "$1" down
  until grep -q 'mended the data link' "$scratch/out0"; do
    kill -0 "${ranks[0]}" || { cat "$scratch"/out? && exit 1; }
    sleep 0.05
  done
  await_traffic "$2" 3000000
  "$node1" ip link set "$1" up
  await_traffic "$1" 3000000
  kill "${ranks[@]}"
  wait "${ranks[@]}" || true
}

echo "a card that is lost leaves its work to the other, and is taken back when it returns"
RONDO_SOCKET_IFNAME=eth0,eth1 lose_card eth1 eth0
RONDO_SOCKET_IFNAME=eth0,eth1 lose_card eth0 eth1

echo "so does the only one in use, if the peer has another address"
lose_card eth0 eth1
