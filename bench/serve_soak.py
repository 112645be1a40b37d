"""64 clients mix good jobs, bombs, malformed bodies, dropped connections and E2B sandboxes.

Those sandboxes are also paused, forked and reached through their ports.
It fails if a good job gets anything but its answer or a 429, or if anything is left afterwards.
It lasts two minutes, or $ASB_SOAK_SECONDS.
"""

import contextlib
import http.client
import json
import os
import random
import re
import statistics
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from _service import Client, Service, serving
from harness import BINARY, descendants, figure

CLIENTS = 64
JOBS = 2 * len(os.sched_getaffinity(0))

# Each bomb is bounded, and names the limit that must stop it.
BOMBS = {
    "memory": "x = b'x' * (300 << 20)",
    "pids": "import os, time\nfor _ in range(300):\n    os.fork() or (time.sleep(9), os._exit(0))",
    "output": "for _ in range(5): print('x' * (1 << 20))",
    "workspace": "for n in range(10): open(str(n), 'wb').write(bytes(4 << 20))",
    "wall": "while True: pass",
}
MALFORMED = [b"{", b"[]", b"\xff\xfe", b'{"code": 1}', b"[" * 15_000, b'{"code": "", "image": "x"}']

# Takes a new connection, does one thing with it, and returns the word that it is counted under.
Action = Callable[[Client, random.Random], str]


def good_job(client: Client, dice: random.Random) -> str:
    number = dice.getrandbits(60)
    job = {"id": number, "code": "print(int(input()) * 3)", "stdin": str(number)}
    status, result = client.post("/v1/run", job)
    if status == 429:
        return "429"
    assert (status, result.get("id"), result.get("stdout")) == (200, number, f"{number * 3}\n"), (
        result
    )
    return "right answers"


def bomb(client: Client, dice: random.Random) -> str:
    limit = dice.choice(list(BOMBS))
    job = {"code": BOMBS[limit], "timeout": 0.2 if limit == "wall" else 10}
    status, result = client.post("/v1/run", job)
    if status == 429:
        return "429"
    assert status == 200 and limit in result["limits_hit"], (limit, str(result)[:2000])
    return "bombs stopped"


def malformed(client: Client, dice: random.Random) -> str:
    path = dice.choice(["/v1/run", "/run_code"])
    assert client.call(f"POST {path}", dice.choice(MALFORMED))[0] == 400
    return "malformed bodies refused"


def dropped(client: Client, dice: random.Random) -> str:
    request = client.request("POST /v1/run", b'{"code": "import time; time.sleep(600)"}')
    client.socket.sendall(request[: dice.choice([len(request), dice.randrange(len(request))])])
    time.sleep(dice.random() / 2)
    return "connections dropped"


def start_command(client: Client, key: str, *argv: str) -> None:
    with contextlib.closing(Client(client.service)) as second:
        start = json.dumps({"process": {"cmd": argv[0], "args": argv[1:]}}).encode()
        envelope = len(start).to_bytes(5, "big") + start
        assert second.call("POST /process.Process/Start", envelope, key)[0] == 200


def open_sandbox(client: Client, dice: random.Random) -> str:
    """Leaves a command running, and either kills the sandbox or abandons it to its timeout."""
    status, box = client.post("/sandboxes", {"timeout": 600})
    if status == 429:
        return "429"
    assert status == 201, box
    key, path, content = (
        box["envdAccessToken"],
        f"/sandboxes/{box['sandboxID']}",
        dice.randbytes(99),
    )
    assert client.call("POST /files?path=x", content, key)[0] == 200
    assert client.call("GET /files?path=x", key=key) == (200, content)
    start_command(client, key, "sleep", "600")
    ending = dice.choice([(f"DELETE {path}", b""), (f"POST {path}/timeout", b'{"timeout": 1}')])
    assert client.call(*ending)[0] == 204
    return "sandboxes opened"


def with_a_file(use: Callable[[Client, random.Random, Any, bytes], str]) -> Action:
    """An action on a new sandbox whose file `x` holds random bytes, and which is then killed."""

    def action(client: Client, dice: random.Random) -> str:
        status, box = client.post("/sandboxes", {"timeout": 600})
        if status == 429:
            return "429"
        assert status == 201, box
        content = dice.randbytes(99)
        assert client.call("POST /files?path=x", content, box["envdAccessToken"])[0] == 200
        outcome = use(client, dice, box, content)
        assert client.call(f"DELETE /sandboxes/{box['sandboxID']}")[0] == 204
        return outcome

    return action


@with_a_file
def pause(client: Client, dice: random.Random, box: Any, content: bytes) -> str:
    path, key = f"/sandboxes/{box['sandboxID']}", box["envdAccessToken"]
    start_command(client, key, "sleep", "600")
    memory = dice.choice([b'{"memory": true}', b'{"memory": false}'])
    assert client.call(f"POST {path}/pause", memory) == (204, b"")
    assert client.call("GET /files?path=x", key=key)[0] == 502
    if dice.random() < 0.25:
        return "sandboxes killed while paused"
    status, resumed = client.post(f"{path}/connect", {"timeout": 600})
    if status == 429:
        return "429"
    assert status == 201, resumed
    assert client.call("GET /files?path=x", key=key) == (200, content)
    return "sandboxes paused and resumed"


@with_a_file
def fork(client: Client, dice: random.Random, box: Any, content: bytes) -> str:
    order = {"count": dice.randint(1, 3), "timeout": 600}
    status, forks = client.post(f"/sandboxes/{box['sandboxID']}/fork", order)
    if status == 429:
        return "429"
    assert (status, len(forks)) == (201, order["count"]), forks
    for each in (outcome["sandbox"] for outcome in forks):
        assert client.call("GET /files?path=x", key=each["envdAccessToken"]) == (200, content)
        assert client.call("POST /files?path=x", b"its own", each["envdAccessToken"])[0] == 200
        assert client.call(f"DELETE /sandboxes/{each['sandboxID']}")[0] == 204
    return "sandboxes forked"


@with_a_file
def visit_port(client: Client, dice: random.Random, box: Any, content: bytes) -> str:
    port = dice.randrange(2000, 9000)
    start_command(client, box["envdAccessToken"], "python3", "-m", "http.server", str(port))
    headers = {
        "Host": f"{port}-{box['sandboxID']}.{box['domain']}",
        "E2B-Traffic-Access-Token": box["trafficAccessToken"],
    }
    visitor = http.client.HTTPConnection("127.0.0.1", client.service.port, timeout=120)
    deadline, served = time.monotonic() + 60, 0
    with contextlib.closing(visitor):
        while served < 10:
            visitor.request("GET", "/x", headers=headers)
            answer = visitor.getresponse()
            body = answer.read()
            if not served and b"port is not open" in body and time.monotonic() < deadline:
                time.sleep(0.1)
                continue
            assert (answer.status, body) == (200, content), body
            served += 1
    return "ports visited"


MIX: dict[Action, int] = {
    good_job: 70,
    bomb: 5,
    malformed: 10,
    dropped: 10,
    open_sandbox: 5,
    pause: 2,
    fork: 2,
    visit_port: 2,
}


def keep_calling(service: Service, seed: int, deadline: float) -> Counter[str]:
    dice, counts = random.Random(seed), Counter[str]()
    while time.monotonic() < deadline:
        (action,) = dice.choices(list(MIX), list(MIX.values()))
        with contextlib.closing(Client(service)) as client:
            outcome = action(client, dice)
        counts[outcome] += 1
        if outcome == "429":
            time.sleep(dice.random())
    return counts


def holdings(service: Service) -> dict[str, int]:
    return {
        "processes": len(descendants(service.pid)),
        "threads": len(os.listdir(f"/proc/{service.pid}/task")),
        "descriptors": len(os.listdir(f"/proc/{service.pid}/fd")),
        "stored": len(list(Path(os.environ["XDG_DATA_HOME"]).glob("agent-sandbox/*/*"))),
    }


def fill_the_slots(service: Service) -> None:
    """A worker's sandbox is built for its first job and then kept, which is no leak."""

    def occupy(_: int) -> None:
        with contextlib.closing(Client(service)) as client:
            assert client.post("/v1/run", {"code": "import time; time.sleep(1)"})[0] == 200

    with ThreadPoolExecutor(JOBS) as pool:
        list(pool.map(occupy, range(JOBS)))


def holdings_at_rest(service: Service) -> dict[str, int]:
    """A warm template goes on forking its workers for a moment after the server is ready."""
    previous = None
    while (current := holdings(service)) != previous:
        previous = current
        time.sleep(0.5)
    return current


def resident_mib(service: Service) -> float:
    found = re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{service.pid}/status").read_text())
    assert found
    return int(found[1]) / 1024


def check_nothing_is_left(service: Service, before: dict[str, int]) -> None:
    deadline = time.monotonic() + 60
    while any(count > before[kind] for kind, count in holdings(service).items()):
        assert time.monotonic() < deadline, f"{holdings(service)} are left; it began with {before}"
        time.sleep(0.1)
    print(f"\nBefore: {before}\n\nAfter: {holdings(service)}")


def main() -> None:
    session = f"soak-{os.getpid()}"
    store = tempfile.TemporaryDirectory()
    os.environ["XDG_DATA_HOME"] = store.name
    # With a store from the start, the server's lock on it is among what it holds before.
    subprocess.run([BINARY, "image", "prune"], check=True, capture_output=True)
    with store, serving("--queue", "32", "--jobs", str(JOBS), "--session", session) as service:
        fill_the_slots(service)
        before, memory = holdings_at_rest(service), [resident_mib(service)]
        deadline = time.monotonic() + float(os.environ.get("ASB_SOAK_SECONDS", 120))
        with ThreadPoolExecutor(CLIENTS) as pool:
            clients = [pool.submit(keep_calling, service, n, deadline) for n in range(CLIENTS)]
            while not all(client.done() for client in clients):
                time.sleep(0.25)
                memory.append(resident_mib(service))
        for outcome, count in sum((c.result() for c in clients), Counter[str]()).most_common():
            print(f"\n{outcome}: {count}")
        check_nothing_is_left(service, before)
    cleanup = [BINARY, "cleanup", "--session", session]
    removed = subprocess.run(cleanup, check=True, capture_output=True, text=True).stdout
    assert "nothing to remove" in removed, removed

    quarter = max(1, len(memory) // 4)
    early, late = (
        statistics.median(memory[quarter : 2 * quarter]),
        statistics.median(memory[-quarter:]),
    )
    figure("The server's resident memory in the second quarter", early, "MiB")
    figure("The same in the last quarter, against the second", late / early, "times", at_most=1.1)
