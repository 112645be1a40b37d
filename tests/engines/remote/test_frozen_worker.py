"""`batch --remote` tells a frozen worker from one whose job is slow."""

import os
import signal
import subprocess

from batch.feeding import lines, parse
from helpers import wait_until
from serve.server import Server


def test_a_frozen_workers_job_moves_on_and_a_slow_job_stays(cli, user_cli, user_dir):
    token = "a-token-for-this-test"
    env = {**os.environ, "AGENT_SANDBOX_TOKEN": token, "no_proxy": "*"}
    (user_dir / "token").write_text(token)
    flags = ["serve", "--token-file", user_dir / "token"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "env": env}
    with (
        Server(*cli.line(*flags), token=token) as frozen,
        Server(*user_cli.line(*flags), token=token, **user_cli.options) as sound,
        cli.popen(
            "batch", "-", "--remote", f"{frozen.url},{sound.url}", "--jobs", 1, **pipes
        ) as batch,
    ):
        batch.stdin.write(lines([{"id": 2**64, "argv": ["sleep", "5"]}]))
        batch.stdin.flush()
        wait_until(lambda: frozen.metric("runs_active") == 1, "the job to start")
        frozen.process.send_signal(signal.SIGSTOP)
        try:
            output, _ = batch.communicate(timeout=90)
        finally:
            frozen.process.send_signal(signal.SIGCONT)
            batch.kill()
        assert [(result["id"], result["status"]) for result in parse(output)] == [(2**64, "ok")]
        assert len(sound.call("GET", "/v1/runs").json["runs"]) == 1
