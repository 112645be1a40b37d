"""One request to an idle `serve`, which has a sandbox started ahead, beside a cold `run`.

It runs as root, in the rigs. Before each sample there is a pause in which the servers fall idle.
"""

import contextlib
import sys
import time

from _service import Client, serving
from harness import BINARY, Target, command, compare, figure, interleave, ratio, run_in_rigs, timed

RIGS = {"docker": ["gvisor", "docker"], "microvm": ["microvm"]}
PROGRAMS = {"true": ["true"], "print(1)": ["python3", "-c", "print(1)"]}


def request(client: Client, argv: list[str]) -> Target:
    def post() -> None:
        status, result = client.post("/v1/run", {"argv": argv})
        assert (status, result["status"]) == (200, "ok"), result

    return timed(post)


def after(pause: float, target: Target) -> Target:
    def sample() -> float:
        time.sleep(pause)
        return target()

    return sample


def measure(backend: str) -> None:
    flags = ["--backend", backend, "--timeout", "300"]
    cold = [BINARY, "run", "--quiet", *flags, "--"]
    pause = 2 * command(*cold, "true")()
    with serving(*flags) as service, contextlib.closing(Client(service)) as client:
        for name, argv in PROGRAMS.items():
            targets = {"run": command(*cold, *argv), "serve": request(client, argv)}
            paused = {key: after(pause, target) for key, target in targets.items()}
            samples = interleave(paused, rounds=7, warm_up=1)
            compare(f"`{name}` on {backend}", samples, "run")
            goal = 0.25 if backend == "gvisor" else None
            figure("A request, against a cold run", ratio(samples, "serve", "run"), at_most=goal)


def main() -> None:
    run_in_rigs(__file__, RIGS)


if __name__ == "__main__":
    for chosen in sys.argv[1:]:
        measure(chosen)
