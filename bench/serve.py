"""What HTTP costs: /v1/run against a local `batch`, and E2B's create against starting Python.

Both sides run the same jobs, as many at once as there are CPUs, and only `ok` results count. The
client shares those CPUs with the server.
"""

import contextlib
import json
import os
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

from _service import Client, Service, serving
from harness import BINARY, PYTHON, command, compare, figure, interleave, ratio

CPUS = len(os.sched_getaffinity(0))


def passed(results: list[bytes]) -> int:
    return sum(json.loads(result)["status"] == "ok" for result in results)


def batch_rate(jobs: list[bytes]) -> float:
    start = time.perf_counter()
    argv = [BINARY, "batch", "-", "--jobs", str(CPUS)]
    done = subprocess.run(argv, input=b"\n".join(jobs), capture_output=True, check=True)
    seconds = time.perf_counter() - start
    return passed(done.stdout.splitlines()) / seconds


def http_rate(service: Service, jobs: list[bytes]) -> float:
    waiting = iter(jobs)

    def work(_: int) -> list[bytes]:
        with contextlib.closing(Client(service)) as client:
            return [client.call("POST /v1/run", job)[1] for job in waiting]

    start = time.perf_counter()
    with ThreadPoolExecutor(2 * CPUS) as pool:
        results = [result for share in pool.map(work, range(2 * CPUS)) for result in share]
    seconds = time.perf_counter() - start
    return passed(results) / seconds


def throughput(service: Service, title: str, jobs: list[bytes]) -> None:
    targets = {"batch": lambda: batch_rate(jobs), "/v1/run": lambda: http_rate(service, jobs)}
    samples = interleave(targets, rounds=5, warm_up=1)
    compare(f"{title}, {len(jobs)} jobs", samples, "batch", unit="jobs/s")
    figure("/v1/run against batch", ratio(samples, "/v1/run", "batch"), "times", at_least=0.7)


def create_seconds(service: Service) -> float:
    """From connecting to the end of the answer. The sandbox must then take a file."""
    start = time.perf_counter()
    with contextlib.closing(Client(service)) as client:
        status, box = client.post("/v2/sandboxes", {"templateID": "base"})
        seconds = time.perf_counter() - start
        assert status == 201, box
        assert client.call("POST /files?path=x", b"x", box["envdAccessToken"])[0] == 200
        assert client.call(f"DELETE /sandboxes/{box['sandboxID']}")[0] == 204
    return seconds


def main() -> None:
    with serving("--jobs", str(CPUS)) as service:
        throughput(service, "print(1)", [b'{"code": "print(1)"}'] * 1000)

        bare = "python3 -c pass"
        targets = {bare: command(PYTHON, "-c", "pass"), "create": lambda: create_seconds(service)}
        samples = interleave(targets, rounds=100)
        compare("E2B's create", samples, bare)
        figure("create against a bare start", ratio(samples, "create", bare), "times", at_most=1)
