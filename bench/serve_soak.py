"""64 clients mix good jobs, bombs, malformed bodies, dropped connections and E2B sandboxes.

It fails if a good job gets anything but its answer or a 429, or if anything is left afterwards.
It lasts two minutes, or $ASB_SOAK_SECONDS.
"""

import contextlib
import json
import os
import random
import re
import statistics
import subprocess
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from _service import Client, Service, serving
from harness import BINARY, descendants, figure

CLIENTS = 64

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
    with contextlib.closing(Client(client.service)) as second:
        start = json.dumps({"process": {"cmd": "sleep", "args": ["600"]}}).encode()
        envelope = len(start).to_bytes(5, "big") + start
        assert second.call("POST /process.Process/Start", envelope, key)[0] == 200
    ending = dice.choice([(f"DELETE {path}", b""), (f"POST {path}/timeout", b'{"timeout": 1}')])
    assert client.call(*ending)[0] == 204
    return "sandboxes opened"


MIX: dict[Action, int] = {good_job: 70, bomb: 5, malformed: 10, dropped: 10, open_sandbox: 5}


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
    }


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
    with serving("--queue", "32", "--session", session) as service:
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
