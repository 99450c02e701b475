"""Measures Rondo and the other libraries, in turns, and prints the tables of docs/performance.md."""

import argparse
import re
import shlex
import statistics
import timeit
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from contenders import Job, Turns, collect, cpu_quota, interleave
from networks import FarNetwork, shaped_hosts, shell, wire_time
from report import fastest, figure, markdown, plot, plot_grid, ratio, speed_up, table

KIB = 1 << 10
MIB = 1 << 20
SIZES = (8, KIB, 64 * KIB, MIB, 16 * MIB, 128 * MIB)
LINKS = {"shm": "shared memory", "tcp": "TCP"}
ALGORITHMS = (
    "ring",
    "recursive_doubling",
    "halving_doubling",
    "tree",
    "one_shot",
    "two_shot",
    "two_level",
    "hierarchical",
)
FAR_NETWORKS = {
    "4 hosts, 50 ms": FarNetwork("0123", 50),
    "2 hosts, 1 ms, 250 Mbit/s a connection": FarNetwork("01", 1, flow_mbit=250),
    "2 + 2 hosts, 20 ms, 500 Mbit/s a site": FarNetwork("0101", 20, 500),
    "5 hosts, 50 ms": FarNetwork("01234", 50),
    "3 + 2 hosts, 20 ms, 500 Mbit/s a site": FarNetwork("01010", 20, 500),
    "3 + 2 + 1 hosts, 20 ms, 500 Mbit/s a site": FarNetwork("012010", 20, 500),
    "2 + 2 hosts, 20 ms, 100 Mbit/s a connection": FarNetwork("0101", 20, 500, 100),
}
GRID = {
    f"{round_trip} ms{f', {loss}% lost' if loss else ''}": FarNetwork("0123", round_trip, loss_percent=loss)
    for loss in (0, 0.1)
    for round_trip in (0.2, 2, 50)
}
GRID_SIZES = (*SIZES[:-1], 64 * MIB)
DOCS = Path(__file__).resolve().parents[2] / "docs"


class Suite:
    """Each public method is a section, and yields its tables."""

    def __init__(self, apps: Path, cache: Path, rounds: int | None) -> None:
        self._job = Job(apps, cache, "shm", 2, SIZES)
        self._rounds = rounds or 7
        # An emulated wire makes a turn slow, and its time steady.
        self._wire_rounds = rounds or 3
        self.panels: dict[str, dict[str, Turns]] = {}
        self.grid_panels: dict[str, dict[str, Turns]] = {}

    def two_ranks(self) -> Iterator[str]:
        job = self._job
        peers = job.peers()
        ours = {
            "Rondo, `allocate`": replace(job, sizes=SIZES[2:]).rondo("--allocate"),
            "Rondo, `get()`": job.rondo("--blocking"),
            "Rondo": job.rondo(),
        }
        times = interleave(ours | peers, self._rounds)
        best = fastest([times[name] for name in peers])
        ratios = {
            "speed-up": speed_up(times["Rondo"], best),
            "speed-up with `allocate`": speed_up(times["Rondo, `allocate`"], best),
            "speed of `get()` over `co_await`": speed_up(times["Rondo, `get()`"], times["Rondo"]),
        }
        self.panels["all-reduce, 2 ranks, shared memory"] = {name: times[name] for name in ("Rondo", *peers)}
        yield table("2 ranks, shared memory", times, ratios)
        yield self._against_peers(replace(job, link="tcp"), panel="all-reduce, 2 ranks, TCP on loopback")

    def four_ranks(self) -> Iterator[str]:
        for link in LINKS:
            yield self._against_peers(replace(self._job, link=link, ranks=4, sizes=SIZES[:-1]))

    def collectives(self) -> Iterator[str]:
        for link, link_name in LINKS.items():
            ratios = {}
            for name in ("broadcast", "all_gather", "reduce_scatter", "all_to_all"):
                job = replace(self._job, link=link, collective=name)
                times = interleave({"Rondo": job.rondo(), "Open MPI": job.mpis()["Open MPI"]}, self._rounds)
                ratios[name] = speed_up(times["Rondo"], times["Open MPI"])
            yield table(f"over Open MPI, 2 ranks, {link_name}", {}, ratios)

    def choice(self) -> Iterator[str]:
        ratios = {}
        for link, link_name in LINKS.items():
            for ranks in (2, 4):
                job = replace(self._job, link=link, ranks=ranks, sizes=SIZES[:-1])
                times = interleave({name: job.rondo(algorithm=name) for name in ("auto", *ALGORITHMS)}, self._rounds)
                ratios[f"{ranks} ranks, {link_name}"] = speed_up(
                    fastest([times[name] for name in ALGORITHMS]), times["auto"]
                )
        yield table("time of `auto` over the best forced", {}, ratios)

    def hosts(self) -> Iterator[str]:
        size = 16 * MIB
        for hosts, ranks, buffers_sent in ((4, 4, 1.5), (2, 4, 1.0)):
            job = replace(self._job, link="any", ranks=ranks, hosts=hosts, sizes=[size])
            with shaped_hosts(hosts):
                times = interleave(
                    {"Rondo": job.rondo(), "Rondo, ring": job.rondo(algorithm="ring"), "Gloo": job.gloo()},
                    self._wire_rounds,
                )
            wire = {size: [wire_time(size * buffers_sent)] * self._wire_rounds}
            ratios = {f"{name} over the wire": speed_up(wire, row) for name, row in times.items()}
            yield table(f"{ranks} ranks on {hosts} hosts", times | {"the wire": wire}, ratios)
        job = replace(self._job, link="any", hosts=2, sizes=[size])
        with shaped_hosts(2, cards=2):
            times = interleave({"Rondo": job.rondo(RONDO_SOCKET_IFNAME="eth0,eth1")}, self._wire_rounds)
        wire = {size: [wire_time(size / 2)] * self._wire_rounds}
        yield table("2 hosts, two cards", times | {"the wire": wire}, {"over the wire": speed_up(wire, times["Rondo"])})
        job = replace(self._job, link="any", ranks=8, hosts=8, sizes=SIZES[:-1])
        with shaped_hosts(8):
            yield table(
                "8 hosts",
                interleave({name: job.rondo(algorithm=name) for name in ("ring", "tree", "auto")}, self._wire_rounds),
                {},
            )

    def far(self) -> Iterator[str]:
        collectives = ("all_reduce", "broadcast", "all_gather", "reduce_scatter")
        rows = [["time over the bound, 16 MiB", *collectives], ["---"] + ["--:"] * len(collectives)]
        for name, network in FAR_NETWORKS.items():
            size = 16 * MIB - 16 * MIB % (4 * len(network.sites))
            job = self._on(network, [size])
            times = interleave({each: replace(job, collective=each).rondo() for each in collectives}, self._wire_rounds)
            rows.append(
                [name, *(ratio([t / network.bound(each, size) for t in times[each][size]]) for each in collectives)]
            )
        yield markdown(rows)

    def warm_up(self) -> Iterator[str]:
        calls = (0, 1, 2, 4, 8, 12)
        rows = [["ms, 16 MiB", "join", *(f"call {call}" for call in calls[1:])], ["---"] + ["--:"] * len(calls)]
        for name, network in list(FAR_NETWORKS.items())[:3]:
            command = [*self._on(network, []).launcher(), self._job.apps / "rondo-bench", "--warm-up", 16 * MIB]
            times = interleave({name: partial(collect, command)}, self._wire_rounds)[name]
            rows.append([name, *(figure(statistics.median(times[call]) / 1000) for call in calls)])
        yield markdown(rows)

    def grid(self) -> Iterator[str]:
        ratios = {}
        for name, network in GRID.items():
            job = self._on(network, GRID_SIZES)
            times = self.grid_panels[name] = interleave({"Rondo": job.rondo()} | job.peers(), self._wire_rounds)
            ratios[name] = speed_up(times["Rondo"], fastest([times["Gloo"], times["Open MPI"]]))
        yield table("speed-up over the faster of Gloo and Open MPI", {}, ratios)

    def grid_choice(self) -> Iterator[str]:
        ratios = {}
        for name, network in GRID.items():
            job = self._on(network, GRID_SIZES)
            # Some send a third more than they must, or worse, and would take minutes to lose on large buffers.
            small = replace(job, sizes=GRID_SIZES[:-2])
            forced = {
                each: (small if each in ("recursive_doubling", "tree", "one_shot") else job).rondo(algorithm=each)
                for each in ALGORITHMS
                if each != "two_level"
            }
            times = interleave({"auto": job.rondo()} | forced, self._wire_rounds)
            ratios[name] = speed_up(fastest([times[each] for each in forced]), times["auto"])
        yield table("time of `auto` over the best forced", {}, ratios)

    def memory(self) -> Iterator[str]:
        job = replace(self._job, ranks=8)
        command = [*job.launcher(), job.apps / "rondo-bench", "--memory"]
        held = {size: [collect([*command, size])[size] / KIB] for size in (128 * MIB, 1280 * MIB)}
        yield table("8 ranks, in place", {"MiB a rank besides its buffer": held}, {})

    def outstanding(self) -> Iterator[str]:
        counts = (2048, 16384, 65000)
        command = [*self._job.launcher(), self._job.apps / "rondo-bench", "--outstanding", *counts]
        times = interleave({link: partial(collect, command, RONDO_TRANSPORT=link) for link in LINKS}, self._rounds)
        rows = [["µs a call, 2 ranks", *(f"{count:,} at once" for count in counts)], ["---"] + ["--:"] * len(counts)]
        for link, row in times.items():
            rows.append([LINKS[link], *(figure(statistics.median(row[count]) / count) for count in counts)])
        yield markdown(rows)

    def waiting(self) -> Iterator[str]:
        crowd = replace(self._job, ranks=128)
        barrier = [*crowd.launcher(), crowd.apps / "rondo-perf", "barrier", "-n", "1", "-w", "0"]
        seconds = timeit.repeat(
            lambda: shell(f"{shlex.join(map(str, barrier))} > /dev/null"), number=1, repeat=self._rounds
        )
        idle = [*self._job.launcher(), self._job.apps / "rondo-bench", "--idle", 5]
        percent = max(collect(idle, RONDO_TRANSPORT=link)[5] for link in LINKS)
        yield markdown(
            [
                ["", ""],
                ["---", "--:"],
                ["128 local processes start, join, pass a barrier and exit", f"{statistics.median(seconds):.2f} s"],
                ["share of a core that a rank uses while it waits 5 s for a peer", f"{percent:.3f}%"],
                ["share of a quota of half a core that goes to 250 µs of work between calls", self._useful_share()],
            ]
        )

    def _on(self, network: FarNetwork, sizes: Sequence[int]) -> Job:
        hosts = len(network.sites)
        return replace(self._job, link="tcp", ranks=hosts, hosts=hosts, network=network, sizes=sizes)

    def _useful_share(self) -> str:
        try:
            with cpu_quota(0.5) as within:
                working = [*within, *self._job.launcher(), self._job.apps / "rondo-bench", "--working", 250]
                return f"{statistics.median(collect(working)[250] for _ in range(self._rounds)):.0f}%"
        except OSError as trouble:
            return f"not measured: a cgroup could not be made ({trouble.strerror})"

    def _against_peers(self, job: Job, panel: str = "") -> str:
        peers = job.peers()
        times = interleave({"Rondo": job.rondo()} | peers, self._rounds)
        if panel:
            self.panels[panel] = times
        gain = speed_up(times["Rondo"], fastest([times[name] for name in peers]))
        return table(f"{job.ranks} ranks, {LINKS[job.link]}", times, {"speed-up": gain})


def publish(section: str, tables: str) -> None:
    page = DOCS / "performance.md"
    between_marks = re.compile(f"(<!-- {section} -->\n).*?(<!-- end -->)", re.DOTALL)
    page.write_text(between_marks.sub(lambda found: f"{found[1]}\n{tables}\n{found[2]}", page.read_text(), 1))


def main() -> None:
    sections = [name for name in vars(Suite) if not name.startswith("_")]
    parser = argparse.ArgumentParser(prog="./run bench", description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=f"some of {', '.join(sections)} (default: all)")
    parser.add_argument("--rounds", type=int, help="how many turns each library gets (default: 7, and 3 between hosts)")
    parser.add_argument("--no-write", action="store_true", help="leave docs/performance.md and its plot as they are")
    parser.add_argument("--apps", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--cache", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - set(sections):
        parser.error(f"no such section: {', '.join(unknown)}")
    if arguments.rounds is not None and arguments.rounds < 1:
        parser.error("--rounds must be at least 1")

    shell("ip link set lo up && mount -t tmpfs private /run")
    suite = Suite(arguments.apps, arguments.cache, arguments.rounds)
    for section in arguments.sections or sections:
        tables = "\n".join(getattr(suite, section)())
        print(tables, flush=True)
        if not arguments.no_write:
            publish(section, tables)
    if suite.panels and not arguments.no_write:
        plot(suite.panels, DOCS / "speed.svg")
    if suite.grid_panels and not arguments.no_write:
        plot_grid(suite.grid_panels, DOCS / "networks.svg")


if __name__ == "__main__":
    main()
