"""Reaching an engine and an image: each way to fail has its own words, and the far ways work."""

import gzip
import hashlib
import http.server
import io
import json
import os
import shutil
import socket
import socketserver
import tarfile
import threading
import time

import pytest

from engines.docker.support import assert_refused, call, in_rig, serving, unique
from helpers import Command

pytestmark = in_rig

ECHO = ["--quiet", "--", "echo", "hi"]


def with_edited_info(folder, edit):
    """An environment whose `docker` puts its info through sed, and logs to the file `verbs`."""
    real = shutil.which("docker")
    (folder / "docker").write_text(
        f'#!/bin/sh\necho "$1" >>{folder}/verbs\n[ "$1" = info ] || exec {real} "$@"\n'
        f"""{real} "$@" | sed '{edit}'\n"""
    )
    (folder / "docker").chmod(0o755)
    return os.environ | {"PATH": f"{folder}:{os.environ['PATH']}"}


@pytest.mark.parametrize("backend", ["docker", "podman", "gvisor"])
def test_an_engine_that_is_not_installed(cli, backend, tmp_path):
    done = cli("run", "--backend", backend, *ECHO, env={"PATH": str(tmp_path)})
    assert_refused(done, "is not installed")


def test_an_engine_that_is_not_running(cli, tmp_path):
    env = os.environ | {"DOCKER_HOST": f"unix://{tmp_path}/none"}
    assert_refused(cli("run", "--backend", "docker", *ECHO, env=env), "cannot reach")


def test_an_engine_that_the_user_may_not_use(user_cli):
    assert_refused(user_cli("run", "--backend", "docker", *ECHO), "no permission")


@pytest.mark.parametrize("flag", ["--runtime", "--network"])
def test_a_name_that_the_engine_does_not_know(cli, flag):
    assert_refused(cli("run", "--backend", "docker", flag, "nonesuch", *ECHO), "nonesuch")


def test_a_limit_that_the_engine_lacks_is_a_refusal(cli, tmp_path):
    env = with_edited_info(tmp_path, 's/"PidsLimit":true/"PidsLimit":false/')
    assert_refused(cli("run", "--backend", "docker", *ECHO, env=env), "pids")
    r = cli.result("--backend", "docker", "--best-effort", *ECHO, env=env)
    assert (r["stdout"], r["enforced"].get("pids", "none")) == ("hi\n", "none")


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two CPUs")
def test_without_a_cpu_controller_whole_cpus_are_pinned(cli, tmp_path):
    env = with_edited_info(tmp_path, 's/"CpuCfsQuota":true/"CpuCfsQuota":false/')
    code = "import os; os.sched_setaffinity(0, range(1024)); print(len(os.sched_getaffinity(0)))"
    flags = ["--backend", "docker", "--code", code]
    r = cli.result(*flags, env=env)
    assert (r["stdout"], r["enforced"]["cpus"]) == ("1\n", "affinity")
    assert int(cli.result(*flags)["stdout"]) > 1
    for unpinnable in (["--cpus", "0.5"], ["--runtime", "runsc"]):
        assert_refused(cli("run", *flags, *unpinnable, env=env), "cpus")


def test_auto_falls_back_to_the_engine_and_says_so(cli):
    forbid = 'echo 0 > /proc/sys/user/max_user_namespaces && exec "$@"'
    confined = Command("unshare", "--map-root-user", "sh", "-c", forbid, "sh", *cli.argv)
    done = confined("run", "--json", "--", "true")
    assert json.loads(done.stdout)["backend"] == "docker"
    assert "docker" in done.stderr and "native" in done.stderr
    assert cli.result("--", "true")["backend"] == "native"


def registry(architecture, delay=0):
    """A registry with one image, `tiny`, whose only program is this host's ldconfig."""
    layer = io.BytesIO()
    with tarfile.open(fileobj=layer, mode="w", dereference=True) as archive:
        archive.add("/sbin/ldconfig", "bin/static-program")
    blobs = {}

    def store(kind, data):
        digest = f"sha256:{hashlib.sha256(data).hexdigest()}"
        blobs[digest] = data
        return {"mediaType": f"application/vnd.docker.{kind}", "digest": digest, "size": len(data)}

    root = {"type": "layers", "diff_ids": [store("", layer.getvalue())["digest"]]}
    config = {"os": "linux", "architecture": architecture, "rootfs": root, "config": {}}
    manifest_type = "distribution.manifest.v2+json"
    manifest = {
        "schemaVersion": 2,
        "mediaType": f"application/vnd.docker.{manifest_type}",
        "config": store("container.image.v1+json", json.dumps(config).encode()),
        "layers": [store("image.rootfs.diff.tar.gzip", gzip.compress(layer.getvalue()))],
    }
    blobs["latest"] = blobs[store(manifest_type, json.dumps(manifest).encode())["digest"]]

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            name = self.path.rsplit("/", 1)[1]
            if name and not (self.path.startswith("/v2/tiny/") and name in blobs):
                return self.send_error(404)
            if name == manifest["layers"][0]["digest"]:
                time.sleep(delay)
            self.send_response(200)
            self.send_header("Content-Type", manifest["mediaType"])
            self.end_headers()
            self.wfile.write(blobs.get(name, b""))

        def log_message(self, *args):
            pass

    return Handler


def test_a_missing_image_is_pulled_with_progress_outside_the_time_budget(cli):
    native = call("docker", "version", "--format", "{{.Server.Arch}}")
    with serving("127.0.0.1", registry(native, delay=2.5)) as port:
        image = f"127.0.0.1:{port}/tiny"
        done = cli("run", "--image", image, "--timeout", 2, "--", "static-program", "--version")
        absent = cli("run", "--image", f"127.0.0.1:{port}/absent", *ECHO)
    assert done.returncode == 0 and "ldconfig" in done.stdout, done.stderr
    assert f"pulling the image {image}" in done.stderr and "Pull complete" in done.stderr
    assert_refused(absent, "has no image", "absent")


def test_an_image_for_another_processor_is_refused(cli):
    with serving("127.0.0.1", registry("s390x")) as port:
        assert_refused(cli("run", "--image", f"127.0.0.1:{port}/tiny", *ECHO), "is for s390x")


class Relay(socketserver.BaseRequestHandler):
    """Makes the rig's engine a remote one."""

    def handle(self):
        def copy(source, sink):
            try:
                while data := source.recv(65536):
                    sink.sendall(data)
                sink.shutdown(socket.SHUT_WR)
            except OSError:
                pass

        with socket.socket(socket.AF_UNIX) as engine:
            engine.connect(os.environ["DOCKER_HOST"].removeprefix("unix://"))
            threading.Thread(target=copy, args=[self.request, engine], daemon=True).start()
            copy(engine, self.request)


def test_a_remote_engine_gets_the_guest_in_a_volume_once(cli, tmp_path):
    def volumes():
        return call("docker", "volume", "ls", "-q", "--filter=label=agent-sandbox.guest").split()

    with serving("127.0.0.1", Relay) as port:
        env = os.environ | {"DOCKER_HOST": f"tcp://127.0.0.1:{port}"}
        assert cli("run", "--backend", "docker", *ECHO, env=env).stdout == "hi\n"
        filled = volumes()
        assert cli("run", "--backend", "docker", *ECHO, env=env).stdout == "hi\n"
        mounted = cli("run", "--backend", "docker", "--mount", f"{tmp_path}:/in", *ECHO, env=env)
    assert filled and volumes() == filled
    assert_refused(mounted, "remote engine")
    call("docker", "volume", "rm", *filled)


def test_an_engine_that_cannot_see_our_files_gets_the_guest_too(cli, tmp_path):
    """As when we run in a container that was given the engine's socket."""
    cache = tmp_path / unique()
    cache.mkdir()
    hide = f'mount -t tmpfs -o mode=700 tmpfs {cache} && exec "$@"'
    hidden = Command("unshare", "--mount", "sh", "-c", hide, "sh", *cli.argv)
    env = os.environ | {"XDG_CACHE_HOME": str(cache)}
    done = hidden("run", "--backend", "docker", *ECHO, env=env)
    assert done.stdout == "hi\n", done.stderr
    data = tmp_path / "data"
    data.mkdir()
    mounted = hidden("run", "--backend", "docker", "--mount", f"{data}:/in", *ECHO, env=env)
    assert_refused(mounted, "remote engine")


def test_a_cache_that_is_noexec_does_not_cost_the_mounts(cli, tmp_path):
    cache, data = tmp_path / "cache", tmp_path / "data"
    cache.mkdir()
    data.mkdir()
    forbid = f'mount -t tmpfs -o mode=700,noexec tmpfs {cache} && exec "$@"'
    noexec = Command("unshare", "--mount", "sh", "-c", forbid, "sh", *cli.argv)
    env = os.environ | {"XDG_CACHE_HOME": str(cache)}
    done = noexec("run", "--backend", "docker", "--mount", f"{data}:/in", *ECHO, env=env)
    assert done.stdout == "hi\n", done.stderr


def test_a_context_mounts_folders_only_if_it_is_local(cli, tmp_path):
    env = os.environ | {"DOCKER_CONFIG": str(tmp_path / "client")}
    local = env.pop("DOCKER_HOST")
    (tmp_path / "data").mkdir()

    def run_in(address):
        name = unique()
        call("docker", "context", "create", name, f"--docker=host={address}", env=env)
        flags = ["--backend", "docker", "--mount", f"{tmp_path}/data:/in"]
        return cli("run", *flags, *ECHO, env=env | {"DOCKER_CONTEXT": name})

    with serving("127.0.0.1", Relay) as port:
        assert_refused(run_in(f"tcp://127.0.0.1:{port}"), "remote engine")
    assert run_in(local).stdout == "hi\n"


def test_the_engines_lsm_is_not_claimed_under_runsc(cli, tmp_path):
    env = with_edited_info(tmp_path, 's/"SecurityOptions":./&"name=apparmor",/')
    for runtime, lsm in (("runc", "apparmor"), ("runsc", None)):
        r = cli.result("--backend", "docker", "--runtime", runtime, *ECHO, env=env)
        assert (r["stdout"], r["enforced"].get("lsm")) == ("hi\n", lsm)


@pytest.mark.parametrize(
    ("edit", "verbs"),
    [
        ("", ["create", "start", "rm"]),
        ('s/"PidsLimit":true/"PidsLimit":false/', ["create", "rm", "create", "start", "rm"]),
    ],
)
def test_a_container_made_before_the_engine_answered_starts_only_if_it_fits(
    cli, tmp_path, edit, verbs
):
    env = with_edited_info(tmp_path, edit)
    assert cli.result("--backend", "docker", "--best-effort", *ECHO, env=env)["stdout"] == "hi\n"
    called = (tmp_path / "verbs").read_text().split()
    assert [verb for verb in called if verb not in ("info", "image")] == verbs
