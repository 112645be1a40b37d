"""What a container really gets: as the program sees it, and as the engine records it."""

import json
import os
import shutil

import pytest

from engines.docker.support import (
    IMAGE,
    Greeter,
    assert_refused,
    both_engines,
    call,
    containers,
    derive_image,
    greeting_from,
    in_rig,
    inspect,
    serving,
    sleeping,
    unique,
)

pytestmark = in_rig

SURVEY = """
import json, os, resource
status = dict(line.split(":", 1) for line in open("/proc/self/status"))
flags = lambda path: os.statvfs(path).f_flag
size = lambda path: os.statvfs(path).f_blocks * os.statvfs(path).f_frsize >> 20
print(json.dumps({
    "uid": os.getuid(),
    "capabilities": int(status["CapBnd"], 16) > 0,
    "no_new_privs": status["NoNewPrivs"].strip() == "1",
    "read_only": bool(flags("/") & os.ST_RDONLY),
    "noexec_tmp": bool(flags("/tmp") & os.ST_NOEXEC),
    "interfaces": len(os.listdir("/sys/class/net")) > 1,
    "workdir": [os.getcwd(), os.stat(".").st_uid],
    "sizes": [size("."), size("/tmp"), size("/dev/shm")] if os.getuid() else None,
    "nofile": resource.getrlimit(resource.RLIMIT_NOFILE)[1],
}))
"""
HARDENED = {
    "uid": 65534,
    "capabilities": False,
    "no_new_privs": True,
    "read_only": True,
    "noexec_tmp": True,
    "interfaces": False,
    "workdir": ["/work", 65534],
    "sizes": [32, 16, 16],
    "nofile": 256,
}


@both_engines
def test_hardened_has_every_wall_and_the_baseline_has_dockers_defaults(cli, engine):
    hardened = cli.result("--backend", engine, "--code", SURVEY)
    assert json.loads(hardened["stdout"]) == HARDENED
    assert hardened["enforced"]["user_namespace"] == "none"

    baseline = cli.result("--backend", engine, "--profile", "docker-baseline", "--code", SURVEY)
    seen = json.loads(baseline["stdout"])
    assert {key for key in seen if seen[key] == HARDENED[key]} <= {"no_new_privs"}
    assert (seen["uid"], seen["workdir"], seen["nofile"]) == (0, ["/work", 0], 1024)


@both_engines
def test_the_engine_records_the_limits_and_keeps_no_log(cli, engine):
    session = unique()
    with sleeping(cli, "--backend", engine, "--session", session, "--cpus", "0.5"):
        (name,) = containers(engine, session)
        host = inspect(engine, name)["HostConfig"]
    assert (host["Memory"], host["MemorySwap"]) == (128 << 20, 128 << 20)
    assert (host["NanoCpus"], host["PidsLimit"]) == (500_000_000, 64 + 1)
    assert host["LogConfig"]["Type"] == "none"
    assert any(option.startswith("seccomp=") for option in host["SecurityOpt"])
    assert containers(engine, session, "--all") == []


def test_a_named_network_is_joined_and_an_internal_one_still_reaches_the_host(cli):
    name = unique()
    call("docker", "network", "create", "--internal", "--subnet", "172.30.9.0/24", name)
    with serving("172.30.9.1", Greeter) as port:
        program = ["--backend", "docker", "--code", greeting_from("172.30.9.1", port)]
        joined, closed = cli.result("--network", name, *program), cli.result(*program)
    call("docker", "network", "rm", name)
    assert joined["stdout"] == "b'hello'\n"
    assert joined["enforced"].get("network", "none") == "none"
    assert "Network is unreachable" in closed["stderr"]


def test_an_images_entry_point_health_check_and_volume_have_no_effect(cli):
    image = derive_image(
        'ENTRYPOINT ["false"]', "HEALTHCHECK CMD true", "VOLUME /var/tmp", "ENV FROM_IMAGE=yes"
    )
    script = "echo $FROM_IMAGE; touch /var/tmp/file"
    hardened = cli.result("--backend", "docker", "--image", image, "--", "sh", "-c", script)
    assert hardened["stdout"] == "yes\n" and "Read-only" in hardened["stderr"]
    call("docker", "run", "--rm", "--read-only", "--entrypoint=", image, "sh", "-c", script)

    session, volumes = unique(), call("docker", "volume", "ls", "--quiet")
    with sleeping(cli, "--profile", "docker-baseline", "--image", image, "--session", session):
        (name,) = containers("docker", session)
        assert "Health" not in inspect("docker", name)["State"]
    assert call("docker", "volume", "ls", "--quiet") == volumes


def test_the_clients_proxy_password_stays_outside(cli, tmp_path):
    proxies = {"default": {"httpsProxy": "http://user:hunter2@proxy.invalid"}}
    (tmp_path / "config.json").write_text(json.dumps({"proxies": proxies}))
    env = os.environ | {"DOCKER_CONFIG": str(tmp_path)}
    assert "hunter2" in call("docker", "run", "--rm", "--network=none", IMAGE, "env", env=env)

    # gVisor shows PID 1's environment to the program, so this sees both places.
    flags = ["--backend", "docker", "--runtime", "runsc"]
    r = cli.result(*flags, "--", "sh", "-c", "env; cat /proc/1/environ", env=env)
    assert "PATH=" in r["stdout"] and "hunter2" not in r["stdout"]


def test_podman_passes_its_detach_keys_through(cli):
    done = cli("run", "--backend", "podman", "--quiet", "-i", "--", "cat", input="\x10\x11after")
    assert (done.returncode, done.stdout) == (0, "\x10\x11after")


@both_engines
def test_a_new_named_volume_is_writable_and_keeps_its_files(cli, engine):
    name = unique()
    flags = ["--backend", engine, "--mount"]
    wrote = cli.result(*flags, f"volume:{name}:/out:rw", "--", "sh", "-c", "echo kept > /out/a")
    assert wrote["status"] == "ok", wrote
    read = cli.result(*flags, f"volume:{name}:/out", "--", "sh", "-c", "cat /out/a; rm /out/a")
    assert read["stdout"] == "kept\n" and "Read-only" in read["stderr"]
    call(engine, "volume", "rm", name)


def test_a_writable_folder_takes_no_setuid_file_and_a_closed_one_is_pointed_out(cli, tmp_path):
    folder = tmp_path / 'a,b "c"'
    folder.mkdir(mode=0o755)
    line = ["run", "--backend", "docker", "--mount", f"{folder}:/out:rw", "--", "sh", "-c"]
    assert "may not write to" in cli(*line, "true").stderr
    shutil.chown(folder, 65534)
    assert "may not" not in cli(*line, "echo > /out/a; chmod 4755 /out/a").stderr
    assert (folder / "a").stat().st_mode & 0o7777 == 0o644


def test_a_read_only_mount_with_another_beneath_it_is_refused(cli, tmp_path):
    (tmp_path / "inner").mkdir()
    call("mount", "-t", "tmpfs", "tmpfs", tmp_path / "inner")
    try:
        done = cli("run", "--backend", "docker", "--mount", f"{tmp_path}:/data", "--", "true")
    finally:
        call("umount", tmp_path / "inner")
    assert_refused(done, "read-only", "inner")


@pytest.mark.parametrize(
    "mount", ["volume:agent-sandbox-guest-1:/v:rw", "volume:v:/.agent-sandbox"]
)
def test_no_mount_may_touch_the_guest(cli, mount):
    assert_refused(cli("run", "--backend", "docker", "--mount", mount, "--", "true"), "supervisor")


def test_runtime_runsc_brings_its_own_kernel_and_the_limits_still_hold(cli):
    code = "import os; print(os.uname().release); b'x' * (300 << 20)"
    r = cli.result("--backend", "docker", "--runtime", "runsc", "--timeout", 120, "--code", code)
    assert r["stdout"].strip() not in ("", os.uname().release)
    assert (r["status"], r["enforced"]["kernel"]) == ("out_of_memory", "gvisor")
