"""The kubernetes back end, in a namespace that enforces the restricted standard."""

import hashlib
import json
import os
import shutil
import socket
import subprocess

import pytest

import doc_examples
from engines.kubernetes.cluster import IMAGE
from helpers import BINARY, PYTHON, ROOT, Command, expiring_after, wait_until

ON_A_POD = ["--backend", "kubernetes", "--image", IMAGE, "--timeout", 120]


@pytest.fixture
def kube(namespace):
    """The command, with the namespace as kubectl's default. No test may leave a Pod."""
    yield Command(BINARY, env=namespace.env)
    assert namespace.pods() == []


def start(kube, *flags):
    """A run whose program is up and waits for a line."""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    run = kube.popen("run", *ON_A_POD, *flags, "-i", "--", "sh", "-c", "echo up; read x", **pipes)
    assert run.stdout.readline() == b"up\n", run.stderr.read()
    return run


def failure(kube, *flags, **options):
    result = kube.result(*ON_A_POD, *flags, "--code", "pass", **options)
    assert (result["status"], result["exit_code"], result["timed_out"]) == ("error", 125, False)
    return result["error"]


@pytest.fixture
def account(namespace, tmp_path):
    """The command, as a user who has the shipped role and nothing else."""
    namespace.kubectl("apply", "-f", ROOT / "deploy/kubernetes/sandbox-role.yaml")
    namespace.kubectl("create", "serviceaccount", "agent")
    grant = ["--role=agent-sandbox", f"--serviceaccount={namespace.name}:agent"]
    namespace.kubectl("create", "rolebinding", "agent", *grant)
    config = json.loads(namespace.kubectl("config", "view", "--raw", "-o", "json"))
    config["users"][0]["user"] = {"token": namespace.kubectl("create", "token", "agent").strip()}
    (tmp_path / "config").write_text(json.dumps(config))
    return Command(BINARY, env={**namespace.env, "KUBECONFIG": str(tmp_path / "config")})


CONNECT = """
import os, pwd, socket, sys
print(pwd.getpwuid(os.getuid()).pw_name, os.path.exists('/var/run/secrets'))
socket.create_connection((sys.argv[1], int(sys.argv[2]))).close()
"""


def test_the_guest_blocks_egress_unless_the_plug_in_is_vouched_for(kube, account, namespace):
    with socket.create_server((os.environ["ASB_NODE_ADDRESS"], 0)) as listener:
        listener.setblocking(False)
        program = ["--", "python3", "-c", CONNECT, *listener.getsockname()]

        blocked = account.result(*ON_A_POD, *program)
        assert (blocked["status"], blocked["stdout"]) == ("exited", "sandbox False\n")
        assert blocked["enforced"]["network"] == "guest-seccomp"
        pytest.raises(BlockingIOError, listener.accept)

        # The control: this cluster ignores NetworkPolicy, so vouching for it is a mistake.
        vouched = account.result(*ON_A_POD, "--network", "policy", *program)
        assert (vouched["status"], vouched["enforced"]["network"]) == ("ok", "network-policy")
        listener.accept()[0].close()


def test_a_pod_ends_with_its_caller_and_cleanup_removes_it(kube, namespace):
    namespace.create(
        apiVersion="node.k8s.io/v1", kind="RuntimeClass", metadata={"name": "plain"}, handler="runc"
    )
    with start(
        kube, "--runtime", "plain", "--network", "policy", "--session", "not-a-label."
    ) as run:
        [pod] = namespace.pods()
        assert pod["spec"]["runtimeClassName"] == "plain"
        assert 120 < pod["spec"]["activeDeadlineSeconds"] < 2 * 3600
        policy = json.loads(namespace.kubectl("get", "networkpolicy", "-o", "json"))["items"][0]
        selector = policy["spec"]["podSelector"]["matchLabels"]
        assert selector and selector.items() <= pod["metadata"]["labels"].items()

        assert kube("cleanup").returncode == kube("cleanup", "--session", "other").returncode == 0
        assert len(namespace.pods()) == 1
        run.kill()
    wait_until(lambda: namespace.pods()[0]["status"]["phase"] != "Running", "the Pod's end")
    done = kube("cleanup", "--session", "not-a-label.")
    assert pod["metadata"]["name"] in done.stdout + done.stderr


def test_the_last_bytes_and_the_status_arrive(kube):
    data = os.urandom(3 << 20)
    program = ["--output-limit", "8m", "-i", "--", "sh", "-c", "cat; exit 7"]
    done = kube("run", *ON_A_POD, *program, input=data, text=False)
    assert done.returncode == 7
    assert hashlib.sha256(done.stdout).digest() == hashlib.sha256(data).digest()


def test_an_open_sandbox_reaches_a_gateway_over_its_stream(kube, namespace):
    program = """
import socket, sys, threading
from agent_sandbox import Sandbox

service = socket.create_server(("127.0.0.1", 0))
threading.Thread(target=lambda: service.accept()[0].sendall(b"hello"), daemon=True).start()
gateway = f"db=127.0.0.1:{service.getsockname()[1]}"
with Sandbox(backend="kubernetes", network="policy", gateways=[gateway]).open() as box:
    box.exec(["bash", "-c", "head -c 5 < /dev/tcp/${GATEWAY_DB/://} > got"], timeout=120)
    sys.stdout.buffer.write(box.read("got"))
"""
    env = {**doc_examples.environment(), "KUBECONFIG": namespace.env["KUBECONFIG"]}
    assert subprocess.check_output([PYTHON, "-c", program], env=env) == b"hello"


def test_an_eviction_is_an_error(kube, namespace):
    with start(kube) as run:
        name = namespace.pods()[0]["metadata"]["name"]
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
        path = f"/api/v1/namespaces/{namespace.name}/pods/{name}/eviction"
        namespace.kubectl("create", "--raw", path, "-f", "-", input=json.dumps(eviction))
        assert run.wait() == 125
        assert b"the Pod was evicted" in run.stderr.read()


def test_a_pod_that_fits_no_node_is_an_error(kube, namespace):
    def give_up_after(seconds):
        impatient = {**namespace.env, "AGENT_SANDBOX_PENDING_TIMEOUT": str(seconds)}
        return failure(kube, "--memory", "4096g", env=impatient)

    # The deadline also covers kubectl's start and the scheduler's first look at the Pod.
    error, _ = expiring_after(lambda error: "Unschedulable" in error, give_up_after, seconds=2)
    assert "Pending" in error and "Insufficient memory" in error


def test_an_image_that_cannot_be_pulled_is_an_error(kube):
    with socket.socket() as no_registry:
        no_registry.bind(("127.0.0.1", 0))
        image = f"127.0.0.1:{no_registry.getsockname()[1]}/absent"
        assert "cannot pull the image" in failure(kube, "--image", image)


def test_a_full_quota_is_an_error(kube, namespace):
    namespace.kubectl("create", "quota", "none", "--hard=pods=0")
    namespace.kubectl("wait", "quota/none", "--for=jsonpath={.status.hard.pods}=0")
    error = failure(kube)
    namespace.kubectl("delete", "quota", "none")
    assert "exceeded quota" in error


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--runtime", "absent"], 'RuntimeClass "absent" not found'),
        (["--profile", "docker-baseline"], "violates PodSecurity"),
        (["--network", "bridge"], "cannot join network"),
        (["--allow-host", "example.test"], "need loopback"),
        (["--mount", "/usr/share:/data"], "--mount"),
    ],
)
def test_what_cannot_be_had_is_refused_by_name(kube, flags, words):
    assert words in failure(kube, *flags)


SUGGESTED_DEFAULTS = {"apply": {"server-side": "true"}, "delete": {"interactive": "true"}}
AWKWARD_DEFAULTS = {
    "attach": {"tty": "true"},
    "auth can-i": {"quiet": "true"},
    "create": {"dry-run": "server", "save-config": "true"},
    "delete": {"interactive": "true", "dry-run": "server", "grace-period": "30"},
    "get": {"all-namespaces": "true", "output": "wide"},
}


def kuberc(folder, defaults, **more):
    """Writes the file where kubectl looks for it, and returns the variables that lead there."""
    commands = [
        {"command": command, "options": [{"name": n, "default": v} for n, v in options.items()]}
        for command, options in defaults.items()
    ]
    alias = {"name": "delete", "command": "get"}
    header = {"apiVersion": "kubectl.config.k8s.io/v1beta1", "kind": "Preference"}
    (folder / ".kube").mkdir()
    (folder / ".kube/kuberc").write_text(
        json.dumps({**header, "defaults": commands, "aliases": [alias], **more})
    )
    return {"HOME": str(folder)}


@pytest.mark.parametrize(
    ("defaults", "more"),
    [
        pytest.param(SUGGESTED_DEFAULTS, {}, id="suggested"),
        pytest.param(AWKWARD_DEFAULTS, {}, id="awkward", marks=pytest.mark.thorough),
        pytest.param(
            AWKWARD_DEFAULTS,
            {"credentialPluginPolicy": "DenyAll"},
            id="left-on",
            marks=pytest.mark.thorough,
        ),
    ],
)
def test_a_kuberc_changes_nothing(kube, namespace, tmp_path, defaults, more):
    env = {**namespace.env, **kuberc(tmp_path, defaults, **more)}
    # The control: under this file, a plain delete succeeds and deletes nothing.
    namespace.kubectl("create", "configmap", "decoy")
    delete = ["kubectl", "delete", "configmap", "decoy"]
    subprocess.run(delete, env=env, stdin=subprocess.DEVNULL, check=True)
    namespace.kubectl(*delete[1:])

    done = kube("run", "--quiet", *ON_A_POD, "--network", "policy", "--", "echo", "ran", env=env)
    assert (done.returncode, done.stdout, done.stderr) == (0, "ran\n", "")
    assert namespace.pods() == []
    assert kube("cleanup", "--backend", "kubernetes", env=env).stdout == "nothing to remove\n"


def test_a_delete_that_deletes_nothing_is_reported(kube, namespace, tmp_path):
    wrapper = tmp_path / "kubectl"
    real = shutil.which("kubectl")
    wrapper.write_text(f'#!/bin/sh\n[ "$1" = delete ] && set -- "$@" -i\nexec {real} "$@"\n')
    wrapper.chmod(0o755)
    env = {**namespace.env, "PATH": f"{tmp_path}:{os.environ['PATH']}"}
    done = kube("run", *ON_A_POD, "--session", "asked", "--", "true", env=env)
    [pod] = namespace.pods()
    assert f"the Pod {pod['metadata']['name']} may remain" in done.stderr

    sweep = ["cleanup", "--backend", "kubernetes", "--session", "asked"]
    done = kube(*sweep, env=env)
    assert (done.returncode, done.stdout) == (1, "")
    assert "deletion is cancelled" in done.stderr
    assert kube(*sweep).stdout == f"removed pod/{pod['metadata']['name']}\n"


def test_a_refusal_of_several_lines_arrives_whole(kube, tmp_path, namespace):
    config = json.loads(namespace.kubectl("config", "view", "--raw", "-o", "json"))
    config["users"][0]["user"] = {"client-certificate": "/absent.crt", "client-key": "/absent.key"}
    (tmp_path / "config").write_text(json.dumps(config))
    error = failure(kube, env={**namespace.env, "KUBECONFIG": str(tmp_path / "config")})
    assert "Error in configuration" in error
    assert "/absent.crt" in error and "/absent.key" in error


def test_an_exported_pod_is_admitted_and_runs(kube, namespace):
    exported = kube("export", "kubernetes", "--image", IMAGE, "--", "python3", "-c", "print(2 + 2)")
    assert exported.returncode == 0, exported.stderr
    created = namespace.kubectl("create", "-f", "-", "-o", "name", input=exported.stdout).split()
    [pod] = [name for name in created if name.startswith("pod/")]
    namespace.kubectl("wait", pod, "--for=jsonpath={.status.phase}=Succeeded", "--timeout=120s")
    logs = namespace.kubectl("logs", pod)
    namespace.kubectl("delete", *created)
    assert logs == "4\n"


def test_the_documented_run(request, tmp_path, kube, namespace):
    doc_examples.run_named(request, tmp_path, env={"KUBECONFIG": namespace.env["KUBECONFIG"]})
