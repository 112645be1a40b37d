"""deploy/kubernetes, from the server's image, under `batch --remote`."""

import json
import os
import secrets
import shutil
import subprocess

import pytest

from engines import server_image
from helpers import ROOT, shared, wait_until

# Three workers must fit on a small node.
SMALL = """
patches:
  - target: {kind: Deployment}
    patch: |
      - {op: replace, path: /spec/template/spec/containers/0/resources/requests/cpu, value: 50m}
"""

STOP_THE_SERVER = "kill -STOP $(cat /proc/1/task/1/children)"


def overlay(folder, component=""):
    """A copy of the manifests, edited as their comments say."""
    shutil.copytree(ROOT / "deploy/kubernetes", folder / "fleet")
    top = folder / "fleet/kustomization.yaml"
    top.write_text(top.read_text().replace("components: []", f"components: [{component}]") + SMALL)
    return folder / "fleet"


def ready(namespace):
    endpoints = "jsonpath={.items[*].endpoints[?(@.conditions.ready==true)].targetRef.name}"
    return namespace.kubectl("get", "endpointslices", "-o", endpoints).split()


@pytest.fixture(scope="module")
def fleet(namespace, tmp_path_factory):
    """The environment of a client, with the Service's address in $FLEET."""
    folder = tmp_path_factory.mktemp("fleet")
    subprocess.run(["load-image", server_image.build(folder)], check=True)
    token = secrets.token_hex(16)
    namespace.kubectl(
        "create", "secret", "generic", "agent-sandbox-token", f"--from-literal=token={token}"
    )
    namespace.kubectl("apply", "--kustomize", overlay(folder))
    # The autoscaler would do this, but only at its next round.
    namespace.kubectl("scale", "deployment/agent-sandbox", "--replicas=3")
    namespace.kubectl("rollout", "status", "deployment/agent-sandbox", "--timeout=180s")
    wait_until(lambda: len(ready(namespace)) == 3, "three workers")
    address = namespace.kubectl("get", "service/agent-sandbox", "-o", "jsonpath={.spec.clusterIP}")
    url = f"http://{address}:8750"
    return {**os.environ, "AGENT_SANDBOX_TOKEN": token, "FLEET": url, "no_proxy": "*"}


def verdicts(text):
    results = [json.loads(line) for line in text.splitlines()]
    return sorted((r["id"], r["status"], r["exit_code"], r["stdout"]) for r in results)


def test_a_batch_survives_the_loss_of_a_worker(cli, fleet, namespace, tmp_path):
    jobs, out = shared("workloads/mbpp-python.jsonl"), tmp_path / "out"
    local = cli("batch", jobs)
    assert local.returncode == 0, local.stderr

    with cli.popen("batch", jobs, "--remote", fleet["FLEET"], "--out", out, env=fleet) as batch:
        wait_until(lambda: out.exists() and out.read_text().count("\n") > 100, "a start", 120)
        # Stopped first, so that it cannot drain and dies holding jobs.
        victim = ready(namespace)[0]
        namespace.kubectl("exec", victim, "--", "sh", "-c", STOP_THE_SERVER)
        assert batch.poll() is None, "the batch ended too soon to show anything"
        namespace.kubectl("delete", "pod", victim, "--now")
    assert batch.returncode == 0
    assert verdicts(out.read_text()) == verdicts(local.stdout)
    assert len(verdicts(local.stdout)) == 974
    wait_until(lambda: len(ready(namespace)) == 3, "the worker's replacement")


def test_a_job_cannot_read_its_workers_token(cli, fleet):
    job = {"argv": ["cat", "/run/secrets/agent-sandbox/token"]}
    done = cli("batch", "-", "--remote", fleet["FLEET"], input=json.dumps(job), env=fleet)
    result = json.loads(done.stdout)
    assert (result["backend"], result["stdout"]) == ("landlock", "")
    assert "Permission denied" in result["stderr"]


def test_the_autoscaler_and_the_budget_find_the_workers(fleet, namespace):
    namespace.kubectl("wait", "hpa/agent-sandbox", "--for=condition=AbleToScale", "--timeout=60s")
    namespace.kubectl("wait", "pdb/agent-sandbox", "--for=jsonpath={.status.disruptionsAllowed}=1")


@pytest.mark.parametrize(
    ("component", "settings"),
    [
        ("native", ['"hostUsers":false', '"procMount":"Unmasked"', '"value":"native"']),
        ("runtime-class", ['"runtimeClassName":"kata"', '"value":"landlock"']),
    ],
)
def test_the_api_server_accepts_each_upgrade(namespace, tmp_path, component, settings):
    applied = namespace.kubectl(
        "apply", "--dry-run=server", "-o", "json", "--kustomize", overlay(tmp_path, component)
    )
    [deployment] = [item for item in json.loads(applied)["items"] if item["kind"] == "Deployment"]
    spec = json.dumps(deployment["spec"], separators=(",", ":"))
    assert [setting for setting in settings if setting not in spec] == []
