"""A world of real requests: HAProxy in front of sleeping servers, on loopback and in real time.

It takes the parameters of `queues`, but for traces and other routers, and tells a policy the same
keys. `Proxy` is the part to keep for servers of your own.
"""

import asyncio
import csv
import heapq
import math
import shutil
import socket
import subprocess
import tempfile
import weakref
from contextlib import suppress
from pathlib import Path
from typing import ClassVar

import numpy as np

import capbench

CONNECTIONS = 10_000
SAMPLES = 20  # of the requests in flight, in each round
CONFIG = """
global
    nbthread 1
    maxconn 4000
    stats socket {folder}/admin level admin
    log 127.0.0.1:{log_port} format raw local0
defaults
    mode http
    log global
    retries 0
    option abortonclose
    option httpchk /health
    timeout connect 5s
    timeout client 1h
    timeout server 1h
    timeout queue {timeout}
frontend users
    bind fd@{listener}
    log-format "request %s %ST %Tw %Ta"
    default_backend servers
backend servers
    balance leastconn
"""


class Proxy(asyncio.DatagramProtocol):
    """Sets HAProxy's limits, and reads its report. Only its log can count what met a target."""

    async def start(self, ports, queue_timeout, health_check):
        self.folder, self.log, self.count = tempfile.mkdtemp(), [], len(ports)
        loop = asyncio.get_running_loop()
        self.inbox, _ = await loop.create_datagram_endpoint(lambda: self, ("127.0.0.1", 0))
        with socket.create_server(("127.0.0.1", 0), backlog=1024) as listener:
            self.port = listener.getsockname()[1]
            config = CONFIG.format(
                folder=self.folder,
                log_port=self.inbox.get_extra_info("sockname")[1],
                listener=listener.fileno(),
                timeout="1h" if queue_timeout is None else f"{max(1000 * queue_timeout, 1):.0f}ms",
            )
            for k, port in enumerate(ports):
                config += f"    server {k} 127.0.0.1:{port} check inter {1000 * health_check:.0f}\n"
            Path(self.folder, "haproxy.cfg").write_text(config)
            # The shell ends HAProxy once its input closes, which it does however we end.
            script = '"$0" -db -f "$1/haproxy.cfg" & read _; kill $!; wait; rm -r "$1"'
            program = shutil.which("haproxy") or "/usr/sbin/haproxy"
            self.process = subprocess.Popen(
                ["sh", "-c", script, program, self.folder],
                stdin=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                pass_fds=[listener.fileno()],
            )
        self.stop = weakref.finalize(self, self.process.communicate)
        for _ in range(200):
            with suppress(OSError):
                return await self.ask("show info")
            await asyncio.sleep(0.05)
        raise RuntimeError("HAProxy did not start. Is it installed?")

    def datagram_received(self, data, address):
        kind, *fields = data.decode().split()
        if kind == "request":  # and not, say, a server that has gone down
            self.log.append(fields)

    async def ask(self, command):
        reader, writer = await asyncio.open_unix_connection(f"{self.folder}/admin")
        writer.write(f"{command}\n".encode())
        answer = await reader.read()
        writer.close()
        return answer.decode()

    async def set_limits(self, limits):
        """To HAProxy `maxconn 0` means no limit, so a server that gets nothing has no weight."""
        weights = np.ceil(limits * min(256 / max(limits.max(), 1), 1) - 1e-9)
        for k, (limit, weight) in enumerate(zip(limits, weights, strict=True)):
            await self.ask(f"set maxconn server servers/{k} {max(limit, 1)}")
            await self.ask(f"set weight servers/{k} {weight:.0f}")

    async def watch(self, seconds, target):
        """Wait for a round. Gives each server's goodput, the report, and the answers' latencies."""
        loop, loads = asyncio.get_running_loop(), []
        start = loop.time()
        for sample in range(1, SAMPLES + 1):
            await asyncio.sleep(start + seconds * sample / SAMPLES - loop.time())
            table = csv.DictReader((await self.ask("show stat servers 6 -1")).splitlines())
            *servers, backend = table
            loads.append([*(int(row["scur"]) for row in servers), int(backend["qcur"])])
        lasted, log, self.log = loop.time() - start, self.log, []
        good, answered, failures, busy = np.zeros((4, self.count))
        rejected, latencies = 0, []
        for server, status, waited, took in log:
            if not server.isdigit():
                rejected += 1
            elif status != "200":
                failures[int(server)] += 1
            else:
                latencies.append(int(took) / 1000)
                answered[int(server)] += 1
                good[int(server)] += latencies[-1] <= target
                busy[int(server)] += latencies[-1] - int(waited) / 1000
        *in_flight, queue = np.mean(loads, axis=0)
        report = {
            "in_flight": np.array(in_flight),
            "latency": busy / np.where(answered, answered, np.nan),
            "answered": answered / lasted,
            "failures": failures / lasted,
            "healthy": np.array([int(row["status"].startswith("UP")) for row in servers]),
            "queue": float(queue),
            "rejected": rejected / lasted,
        }
        return good / lasted, report, latencies


class Server:
    """Shares its speed among the requests in service, by sleeping until the next one is done."""

    def __init__(self, curve=None, seconds=None, slots=CONNECTIONS, backlog=CONNECTIONS):
        points = curve or {slots: slots / seconds}
        self.loads, self.rates = zip(
            (0, 0), *sorted((int(n), x) for n, x in points.items()), strict=True
        )
        self.slots, self.most, self.held = asyncio.Semaphore(slots), slots + backlog, 0
        self.speed, self.work, self.pace, self.since = 1.0, 0.0, 0.0, 0.0
        self.serving, self.timer = [], None

    def advance(self, size=None):
        """Bring the work up to now, and add a request if there is one."""
        loop = asyncio.get_running_loop()
        self.work, self.since = self.work + (loop.time() - self.since) * self.pace, loop.time()
        done = loop.create_future()
        if size is not None:
            heapq.heappush(self.serving, (self.work + size, id(done), done))
        while self.serving and (self.serving[0][0] <= self.work + 1e-9 or not self.speed):
            with suppress(asyncio.InvalidStateError):  # it was cancelled, as the trial ended
                heapq.heappop(self.serving)[-1].set_result(None)
        if self.timer:
            self.timer.cancel()
        if count := len(self.serving):
            self.pace = self.speed * np.interp(count, self.loads, self.rates) / count
            self.timer = loop.call_later((self.serving[0][0] - self.work) / self.pace, self.advance)
        return done

    async def handle(self, reader, writer):
        with suppress(OSError, asyncio.IncompleteReadError, asyncio.CancelledError):
            path = (await reader.readuntil(b"\r\n\r\n")).split()[1][1:]
            is_taken = path == b"health" or self.held < self.most
            if is_taken and path != b"health":
                self.held += 1
                async with self.slots:
                    await self.advance(float(path))
                self.held -= 1
            status = 200 if is_taken and self.speed else 503
            writer.write(
                b"HTTP/1.1 %d -\r\nContent-Length: 0\r\nConnection: close\r\n\r\n" % status
            )
        writer.close()


class HAProxy(capbench.Environment):
    """Real requests through HAProxy, to servers that sleep. A round takes `interval` seconds."""

    quantities: ClassVar = {
        "value": capbench.Quantity("goodput", unit="requests/s", better="higher", per_round=True),
        "latency_mean": capbench.Quantity("mean latency", unit="s", better="lower"),
        "latency_p50": capbench.Quantity("median latency", unit="s", better="lower"),
        "latency_p99": capbench.Quantity("p99 latency", unit="s", better="lower"),
        "failed": capbench.Quantity("share of requests that failed", better="lower"),
    }

    def __init__(
        self,
        rng,
        horizon,
        *,
        servers: dict,
        load: dict,
        sizes: dict | None = None,
        interval: float = 5.0,
        latency_target: float = 1.5,
        queue_timeout: float | None = 0.1,
        health_check: float = 2.0,
        changes: list | None = None,
    ):
        if list(load) not in (["rate"], ["users"]) or list(sizes or ["lognormal"]) != ["lognormal"]:
            raise capbench.InputError("load must have `rate` or `users`, and sizes `lognormal`")
        self.problem = capbench.Problem(
            arms=len(servers),
            plays=len(servers) * CONNECTIONS,
            horizon=horizon,
            sigma=1.0,
            extra={"interval": interval, "latency_target": latency_target},
        )
        # As `queues` seeds its arrivals, so that a seed has the same requests in both worlds.
        self.rng = np.random.default_rng(rng.integers(2**63, size=2)[0])
        self.servers = {str(name): Server(**keys) for name, keys in servers.items()}
        self.load, self.spread = load, (sizes or {}).get("lognormal", 0.2)
        self.timeouts, self.changes = (queue_timeout, health_check), changes or []
        self.round, self.latencies, self.failed, self.tasks = 0, [], 0.0, set()
        zeros = np.zeros(len(servers))
        self.first_info = dict.fromkeys(["in_flight", "answered", "failures"], zeros) | {
            "latency": zeros + math.nan,
            "healthy": np.ones(len(servers), np.int64),
            "queue": 0.0,
            "rejected": 0.0,
        }

    def spawn(self, coroutine):
        self.tasks.add(task := asyncio.create_task(coroutine))
        task.add_done_callback(self.tasks.discard)

    def size(self):
        return math.exp(self.spread * (self.rng.standard_normal() - self.spread / 2))

    async def request(self, size):
        reader, writer = await asyncio.open_connection("127.0.0.1", self.proxy.port)
        try:
            writer.write(f"GET /{size} HTTP/1.1\r\nHost: x\r\nConnection: close\r\n\r\n".encode())
            return b" 200 " in await reader.readline()
        finally:
            writer.close()

    async def user(self):
        while True:
            if not await self.request(self.size()):
                await asyncio.sleep(0.01)

    async def arrivals(self):
        due = asyncio.get_running_loop().time()
        while True:
            self.spawn(self.request(self.size()))
            due += self.rng.standard_exponential() / self.load["rate"]
            await asyncio.sleep(due - asyncio.get_running_loop().time())

    async def play(self, limits):
        if self.round == 1:
            self.listeners = [
                await asyncio.start_server(server.handle, "127.0.0.1", 0, backlog=1024)
                for server in self.servers.values()
            ]
            self.proxy = Proxy()
            ports = [each.sockets[0].getsockname()[1] for each in self.listeners]
            await self.proxy.start(ports, *self.timeouts)
        for change in (change for change in self.changes if change["at"] == self.round):
            server = self.servers[str(change["server"])]
            server.speed = change["speed"]
            server.advance()
        await self.proxy.set_limits(limits)
        for _ in range(self.load.get("users", 1) if self.round == 1 else 0):
            self.spawn(self.user() if "users" in self.load else self.arrivals())
        told = self.problem.extra
        return await self.proxy.watch(told["interval"], told["latency_target"])

    def step(self, action):
        self.round += 1
        if self.round == 1:
            self.runner = asyncio.Runner()
        goodput, report, latencies = self.runner.run(self.play(action))
        self.latencies += latencies
        failures = report["failures"].sum() + report["rejected"]
        self.failed += failures * self.problem.extra["interval"]
        if self.round == self.problem.horizon:
            for each in (*self.listeners, self.proxy.inbox):
                each.close()
            self.runner.close()
            self.proxy.stop()
        return capbench.Step(reward=goodput, value=goodput.sum(), info=report)

    def measures(self):
        latencies = self.latencies or [math.nan]
        return {
            "latency_mean": np.mean(latencies),
            "latency_p50": np.quantile(latencies, 0.5),
            "latency_p99": np.quantile(latencies, 0.99),
            "failed": self.failed / max(self.failed + len(self.latencies), 1),
        }
