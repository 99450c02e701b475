"""The emulated networks between hosts, and the least time that each allows."""

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

FAR_HOSTS = Path(__file__).resolve().parents[2] / "test/support/far_hosts/run"


def shell(command: str) -> None:
    subprocess.run(command, shell=True, check=True)


def wire_time(size: float) -> float:
    """Microseconds at 1 Gbit/s, with 1,448 bytes of payload in each frame of 1,514."""
    return size * 8 / 1000 * 1514 / 1448


@contextmanager
def shaped_hosts(count: int, cards: int = 1) -> Iterator[None]:
    """Network namespaces host0, host1, ..., with a bridge for each card. A card can send 1 Gbit/s."""
    for host in range(count):
        shell(f"ip netns add host{host} && ip -n host{host} link set lo up")
    for card in range(cards):
        shell(f"ip link add bridge{card} up type bridge")
        for host in range(count):
            inside = f"ip netns exec host{host}"
            shell(
                f"ip link add port{card}-{host} up master bridge{card} "
                f"type veth peer name eth{card} netns host{host} && "
                f"{inside} ip address add 192.0.{2 + card}.{host + 1}/24 dev eth{card} && "
                f"{inside} ip link set eth{card} up && "
                f"{inside} tc qdisc add dev eth{card} root tbf rate 1gbit burst 128kb latency 50ms"
            )
    yield
    for card in range(cards):
        for host in range(count):
            shell(f"ip link delete port{card}-{host}")
        shell(f"ip link delete bridge{card}")
    shell("ip -all netns delete")


@dataclass(frozen=True)
class FarNetwork:
    """The settings of test/support/far_hosts/run. `sites` has a digit for each host."""

    sites: str
    round_trip_ms: float
    site_mbit: int = 1000
    flow_mbit: int = 0
    loss_percent: float = 0

    def command(self, router: Path) -> list[object]:
        """What runs a command beside these hosts."""
        return [
            "env",
            f"SITES={' '.join(self.sites)}",
            f"RTT_MS={self.round_trip_ms}",
            f"SITE_MBIT={self.site_mbit}",
            f"FLOW_MBIT={self.flow_mbit}",
            f"LOSS_PERCENT={self.loss_percent}",
            FAR_HOSTS,
            router,
        ]

    def bound(self, collective: str, size: int) -> float:
        """Microseconds for what the busiest site must send, and a round trip. `size` is that of the larger buffer."""
        sites = set(self.sites)
        shares = [self.sites.count(site) / len(self.sites) for site in sites]
        buffers = {
            "all_reduce": 2 * (len(sites) - 1) / len(sites),
            "broadcast": 1,
            "all_gather": max(*shares, (len(sites) - 1) / len(sites)),
            "reduce_scatter": 1 - min(shares),
        }
        return buffers[collective] * size * 8 / self.site_mbit + 1000 * self.round_trip_ms
