"""The web page in Chromium, and the chaos and latency runs behind it."""

import base64
import json
import shutil

import pytest

from helpers import ROOT, wait_until
from processes import processes_with
from serve.server import Server

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")


@pytest.mark.skipif(not CHROMIUM, reason="chromium is not installed")
def test_the_page(node_test, server, serve):
    lively = serve("--allow-chaos")
    node_test(
        "page.test.mjs",
        CHROMIUM=CHROMIUM,
        RELEASED=str(ROOT / "tests/released"),
        LINK=f"{server.url}/#token={server.token}",
        CHAOS_LINK=f"{lively.url}/#token={lively.token}",
    )


def test_every_file_of_the_page_is_embedded(server):
    for path in (ROOT / "web").iterdir():
        assert server.call("GET", f"/{path.name}").body == path.read_bytes()


def test_a_chaos_request_can_name_only_attacks(serve):
    server = serve("--allow-chaos")
    for body in [{"attacks": ["--wrap"]}, {"attacks": [""]}, {"reps": 11}, {"attacks": "x"}]:
        assert server.call("POST", "/v1/chaos", body).status == 400
    outcome = json.loads(server.call("POST", "/v1/chaos", {"attacks": ["no_such"]}).body)
    assert "no_such" in outcome["error"]


def lines_of(answer):
    return [json.loads(line) for line in answer.body.splitlines() if line]


def test_a_run_can_answer_in_lines(server):
    code = "print('é'); open('big', 'wb').write(bytes(range(256)) * 4096); open('empty', 'w')"
    job = {"code": code, "files_out": ["big", "empty"]}
    *lines, last = lines_of(server.call("POST", "/v1/run", job, {"Accept": "application/x-ndjson"}))

    def joined(key):
        return b"".join(base64.b64decode(line.get(key, "")) for line in lines)

    assert joined("stdout_base64").decode() == last["result"]["stdout"] == "é\n"
    assert joined("base64") == bytes(range(256)) * 4096
    assert last["result"]["files_out"] == {"big": "", "empty": ""}


def test_a_run_in_lines_ends_when_its_client_leaves(server):
    job = {"argv": ["sleep", "600"], "profile": "coding"}
    client = server.send("POST", "/v1/run", job, {"Accept": "application/x-ndjson"})
    wait_until(lambda: server.metric("runs_active") == 1, "the run to start")
    client.close()
    wait_until(lambda: server.metric("runs_active") == 0, "the run to end")


@pytest.mark.parametrize(
    "flag, words",
    [("--mount={folder}:/data:rw", "could damage"), ("--env=A=1\nmemory = 1g", "line break")],
)
def test_a_policy_that_cannot_be_scored_as_served_is_refused(serve, tmp_path, flag, words):
    server = serve("--allow-chaos", "--profiles", "hardened", flag.format(folder=tmp_path))
    (outcome,) = lines_of(server.call("POST", "/v1/chaos", {"attacks": ["rootfs_write"]}))
    assert words in outcome["error"]


@pytest.mark.parametrize("ending", ["the client leaves", "the server is killed"])
def test_reports_go_one_at_a_time_and_end_early_when(serve, cli, tmp_path, monkeypatch, ending):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    server = serve("--allow-chaos")
    first = server.send("POST", "/v1/latency", {"rounds": 1000})
    wait_until(lambda: processes_with(str(tmp_path)), "the run to start")
    (folder,) = tmp_path.glob("agent-sandbox-decoy-*")
    assert server.call("POST", "/v1/chaos", {}).status == 429
    if ending == "the client leaves":
        first.close()
        wait_until(lambda: not folder.exists(), "the clean-up")
    else:
        server.process.kill()
        server.process.wait()
        cli("cleanup", "--session", server.session)
    wait_until(lambda: not processes_with(str(tmp_path)), "the run to end")
    assert not list(tmp_path.glob("*/report.json"))
    cli("cleanup", env={"PATH": "/nonexistent", "TMPDIR": str(tmp_path)})
    assert not folder.exists()


def test_a_report_is_made_under_a_long_tmpdir(serve, tmp_path, monkeypatch):
    folder = tmp_path / ("a" * 250)
    folder.mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    server = serve("--allow-chaos", "--profiles", "hardened")
    *_, last = lines_of(server.call("POST", "/v1/chaos", {"attacks": ["hostname_leak"]}))
    assert "report" in last, last


def test_the_plan_names_the_columns_that_an_ordinary_users_flags_give(user_cli):
    line = user_cli.line("serve", "--allow-chaos", "--pids", 48)
    with Server(*line, **user_cli.options) as server:
        first, *_, last = lines_of(server.call("POST", "/v1/chaos", {"attacks": ["hostname_leak"]}))
    names = [target["name"] for target in last["report"]["targets"]]
    assert names == first["plan"]["targets"]
    assert names[:2] == ["subprocess", "hardened-as-served@native"]
    assert [target["succeeded"] for target in last["report"]["targets"]][:2] == [1, 0]
