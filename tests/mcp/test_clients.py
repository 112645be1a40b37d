"""The official MCP clients carry out a data task, each in its own revision of the protocol."""

import base64
import json
import shutil
import subprocess
from pathlib import Path

import pytest

from helpers import BINARY

HERE = Path(__file__).parent


@pytest.mark.parametrize(("client", "revision"), [("sdk", "2025-11-25"), ("client", "2026-07-28")])
def test_a_data_task(npm_install, tmp_path, client, revision):
    (tmp_path / "node_modules").symlink_to(npm_install(HERE) / "node_modules")
    script = shutil.copy(HERE / "data_task.mjs", tmp_path)
    server = [BINARY, "mcp", "--timeout", "120", "--grace", "30"]
    report = json.loads(subprocess.check_output(["node", script, client, *server]))

    assert (report["revision"], report["server"]["name"]) == (revision, "agent-sandbox")
    assert [tool["name"] for tool in report["tools"]] == [
        "run_code", "run_command", "read_file", "write_file", "list_files", "reset",
        "edit_file", "read_output", "stop_command",
    ]  # fmt: skip
    assert not report["write"]["isError"]
    assert report["load"]["content"] == [{"type": "text", "text": "[value]\n12\n"}]
    _, image = report["plot"]["content"]
    assert (image["type"], image["mimeType"]) == ("image", "image/png")
    assert base64.b64decode(image["data"]).startswith(b"\x89PNG")
    assert report["cancelled"]
    assert report["after"]["content"][0]["text"] == "[value]\n3\n"
