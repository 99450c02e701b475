"""How each library is started, and how its times are collected."""

import os
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from networks import FarNetwork

Times = dict[int, float]
"""Microseconds by bytes."""

Turns = dict[int, list[float]]
"""By bytes, a figure for each round."""

Contender = Callable[[], Times]


def collect(command: Sequence[object], **variables: str) -> Times:
    """Runs a program that prints `bytes figure` lines."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("RONDO_")}
    output = subprocess.run(
        list(map(str, command)),
        env=environment | variables,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        text=True,
        check=True,
        timeout=600,
    ).stdout
    return {int(size): float(figure) for size, figure in map(str.split, output.splitlines())}


def interleave(contenders: dict[str, Contender], rounds: int) -> dict[str, Turns]:
    """Gives each a turn in every round, so that a change in the machine's speed hits all."""
    runs = [{name: run() for name, run in contenders.items()} for _ in range(rounds)]
    return {name: {size: [run[name][size] for run in runs] for size in runs[0][name]} for name in contenders}


@contextmanager
def cpu_quota(cores: float) -> Iterator[list[object]]:
    """A cgroup with that quota. Yields what runs a command in it."""
    root = Path("/sys/fs/cgroup")
    is_v1 = (root / "cpu/cpu.cfs_quota_us").exists()
    group = Path(tempfile.mkdtemp(prefix="rondo-bench-", dir=root / "cpu" if is_v1 else root))
    try:
        (group / ("cpu.cfs_quota_us" if is_v1 else "cpu.max")).write_text(str(round(cores * 100_000)))
        yield ["sh", "-c", 'echo $$ > "$0" && exec "$@"', group / "cgroup.procs"]
    finally:
        group.rmdir()


@dataclass(frozen=True)
class Job:
    """The same work, for any library."""

    apps: Path
    cache: Path
    link: str
    ranks: int
    sizes: Sequence[int]
    collective: str = "all_reduce"
    hosts: int = 0
    """If not 0, the ranks are dealt to this many hosts: those of `network`, or else `shaped_hosts`."""
    network: FarNetwork | None = None

    @property
    def beside_hosts(self) -> list[object]:
        return self.network.command(self.cache / "peers/router") if self.network else []

    @property
    def is_crowded(self) -> bool:
        return self.ranks > len(os.sched_getaffinity(0))

    def launcher(self) -> list[object]:
        """Ranks get a core each where there are enough, as the MPIs' do."""
        start: list[object] = [self.apps / "rondo-run", "--no-tag", "-n", self.ranks]
        if not self.hosts:
            return start if self.is_crowded else [*start, "--bind"]
        on_host = f'RONDO_ROOT=192.0.2.1:4000 exec ip netns exec host$((RONDO_RANK * {self.hosts} / RONDO_SIZE)) "$@"'
        return [*self.beside_hosts, *start, "sh", "-c", on_host, "sh"]

    def rondo(self, *flags: str, algorithm: str = "auto", **variables: str) -> Contender:
        variables |= {"RONDO_ALGORITHM": algorithm} | ({"RONDO_TRANSPORT": "tcp"} if self.link == "tcp" else {})
        command = [*self.launcher(), self.apps / "rondo-bench", *flags, self.collective, *self.sizes]
        return lambda: collect(command, **variables)

    def gloo(self) -> Contender:
        def run() -> Times:
            with tempfile.TemporaryDirectory() as folder:
                program = [self.cache / "peers/gloo", folder, "eth0" if self.hosts else "lo"]
                return collect([*self.launcher(), *program, self.collective, *self.sizes])

        return run

    def mpis(self) -> dict[str, Contender]:
        def contender(name: str, launcher: list[object], **variables: str) -> Contender:
            command = [*launcher, "-n", self.ranks, self.cache / "peers" / name, self.collective, *self.sizes]
            return lambda: collect(command, **variables)

        transport = (
            "self,sm" if self.link == "shm" else f"self,tcp --mca btl_tcp_if_include {'eth0' if self.hosts else 'lo'}"
        )
        options = f"--allow-run-as-root --oversubscribe --mca pml ob1 --mca btl {transport}".split()
        mpirun: list[object] = [self.cache / "openmpi/bin/mpirun", *options]
        if self.hosts:
            agent = Path(__file__).resolve().with_name("on_host")
            hosts = ",".join(f"host{host}" for host in range(self.hosts))
            # Its hosts share the cores, which it cannot know.
            sharing = ["--bind-to", "none", "--mca", "mpi_yield_when_idle", 1]
            mpirun = [
                *self.beside_hosts,
                agent,
                "host0",
                *mpirun,
                *sharing,
                "--prtemca",
                "plm_ssh_agent",
                agent,
                "-H",
                hosts,
            ]
        found = {"Open MPI": contender("openmpi", mpirun)}
        # These two only spin, so each rank needs a core.
        if self.link == "shm" and not self.is_crowded:
            intel = self.cache / "impi_rt"
            found["MPICH"] = contender("mpich", [self.cache / "mpich/bin/mpiexec", "-bind-to", "core"])
            found["Intel MPI"] = contender(
                "intelmpi",
                [intel / "bin/mpiexec", "-hosts", "127.0.0.1", "-launcher", "fork"],
                PATH=f"{intel}/bin:{os.environ['PATH']}",
                I_MPI_ROOT=str(intel),
                I_MPI_FABRICS="shm",
            )
        return found

    def peers(self) -> dict[str, Contender]:
        return self.mpis() | ({"Gloo": self.gloo()} if self.link == "tcp" else {})
