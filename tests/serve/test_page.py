"""The web page in Chromium, and the chaos and latency runs behind it."""

import json
import shutil

import pytest

from helpers import ROOT, wait_until
from processes import processes_with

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


@pytest.mark.parametrize("ending", ["the client leaves", "the server is killed"])
def test_reports_go_one_at_a_time_and_end_early_when(serve, cli, tmp_path, monkeypatch, ending):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    server = serve("--allow-chaos")
    first = server.send("POST", "/v1/latency", {"rounds": 1000})
    wait_until(lambda: processes_with(str(tmp_path)), "the run to start")
    assert server.call("POST", "/v1/chaos", {}).status == 429
    if ending == "the client leaves":
        first.close()
        wait_until(lambda: not list(tmp_path.glob("agent-sandbox-report-*")), "the clean-up")
    else:
        server.process.kill()
        server.process.wait()
        cli("cleanup", "--session", server.session)
    wait_until(lambda: not processes_with(str(tmp_path)), "the run to end")
    assert not list(tmp_path.glob("*/report.json"))
