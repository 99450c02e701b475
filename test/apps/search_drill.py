"""64 clients query search_server while one shard joins, one is killed and one is frozen."""

import asyncio
import functools
import os
import re
import signal
import sys
from pathlib import Path

DOCUMENTS = 200
CLIENTS = 64
ENVIRONMENT = os.environ | {"RONDO_SECRET": "search", "RONDO_SOCKET_IFNAME": "=lo"}


def mix(value):
    value %= 2**64
    return (value ^ value >> 31) * 0x9E3779B97F4A7C15 % 2**64


@functools.cache
def right_answer(term, shards):
    hits = [
        (mix(mix(mix(int(shard, 16)) + document) + term) >> 32, shard, document)
        for shard in shards
        for document in range(DOCUMENTS)
    ]
    return [" ".join(map(str, hit)) for hit in sorted(hits, reverse=True)[:5]]


class Drill:
    def __init__(self):
        self.servers = []
        self.clients = 0
        self.answers = 0
        self.failures = []
        self.peak_memory = 0
        self.shards = {}  # By client: those of its latest answer.

    async def start(self, *flags, **variables):
        flags = (f"--documents={DOCUMENTS}", "--patience-ms=2000", *flags)
        server = await asyncio.create_subprocess_exec(
            sys.argv[1], *flags, env=ENVIRONMENT | variables, stdout=asyncio.subprocess.PIPE
        )
        self.servers.append(server)
        return server

    async def client(self, number, port):
        self.clients += 1
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for turn in range(number, sys.maxsize):
            term = turn % 101
            writer.write(b"GET /search/%d HTTP/1.1\r\n\r\n" % term)
            head = await reader.readuntil(b"\r\n\r\n")
            body = (await reader.readexactly(int(re.search(rb"Length: (\d+)", head)[1]))).decode()
            if b" 200 " not in head:
                self.failures.append(body)
                await asyncio.sleep(0.05)
                continue
            shards, *hits = body.splitlines()
            self.shards[number] = tuple(shards.split()[1:])
            assert hits == right_answer(term, self.shards[number]), body
            self.answers += 1

    async def until(self, condition):
        while not condition():
            self.peak_memory = max(self.peak_memory, self.memory())
            await asyncio.sleep(0.02)

    async def serve(self, answers, shards):
        """Waits until every client gets its answers from `shards`, and then for so many more."""
        await self.until(lambda: list(self.shards.values()) == [tuple(shards)] * self.clients)
        goal = self.answers + answers
        await self.until(lambda: self.answers >= goal)

    def memory(self):
        """The private memory of the two servers that stay, in KiB."""
        status = [Path(f"/proc/{server.pid}/status").read_text() for server in self.servers[:2]]
        return sum(int(re.search(r"RssAnon:\s*(\d+)", text)[1]) for text in status)

    async def run(self, group):
        for rank in range(4):
            await self.start(RONDO_RANK=str(rank), RONDO_SIZE="4", RONDO_ROOT="127.0.0.1:29500")
        greetings = [(await server.stdout.readline()).decode().split() for server in self.servers]
        shards = [words[1] for words in greetings]
        clients = [group.create_task(self.client(number, 8080 + number % 2)) for number in range(CLIENTS)]
        await self.serve(3000, shards)

        newcomer = await self.start("--join", "--port=8090", RONDO_ROOT=greetings[1][-1])
        shards.append((await newcomer.stdout.readline()).decode().split()[1])
        clients.append(group.create_task(self.client(CLIENTS, 8090)))
        await self.serve(3000, shards)
        assert not self.failures, f"the join failed requests: {self.failures[0]}"
        warm = self.memory()

        self.servers[2].kill()
        del shards[2]
        await self.serve(1000, shards)
        self.failures.clear()

        self.servers[3].send_signal(signal.SIGSTOP)
        del shards[2]
        await self.serve(10000, shards)
        assert re.search(r"rank 2 \(\S+\) is not answering", self.failures[0]), self.failures[0]

        # What it had yet to send must not reach the others' new communicator.
        self.servers[3].send_signal(signal.SIGCONT)
        self.failures.clear()
        await self.serve(5000, shards)
        assert not self.failures, f"the thaw failed requests: {self.failures[0]}"
        growth = self.peak_memory - warm
        print(f"{self.answers} right answers; the memory of two servers grew by at most {growth} KiB from {warm}")
        assert growth < 2048
        for client in clients:
            client.cancel()


async def main():
    drill = Drill()
    try:
        async with asyncio.timeout(240), asyncio.TaskGroup() as group:
            await drill.run(group)
    finally:
        for server in drill.servers:
            if server.returncode is None:
                server.kill()
            await server.wait()


asyncio.run(main())
