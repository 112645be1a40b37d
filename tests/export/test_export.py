"""What `export` prints. tests/engines/docker runs it on a real engine."""

import json
import os
import shlex

import pytest
import yaml

AWKWARD = "a b\"c'd $HOME ${X} $(id) `id` \\ #: \n- yes \u2028 \U0001f600"


@pytest.fixture
def export(cli):
    def run(*args):
        done = cli("export", *args)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


def comment(text):
    return "\n".join(line for line in text.splitlines() if line.startswith("#"))


def words(text):
    return shlex.split(text[text.index("\ndocker run ") :])


def values(text, flag):
    line = words(text)
    return [line[i + 1] for i, word in enumerate(line) if word == flag]


def service(text):
    return yaml.safe_load(text)["services"]["sandbox"]


def objects(text):
    return {document["kind"]: document for document in yaml.safe_load_all(text)}


def test_the_docker_line_has_the_whole_stack(export):
    text = export("docker")
    expected = {
        "--user": ["65534:65534"],
        "--network": ["none"],
        "--cap-drop": ["ALL"],
        "--security-opt": ["no-new-privileges", "seccomp=agent-sandbox-seccomp.json"],
        "--ipc": ["private"],
        "--memory": ["128m"],
        "--memory-swap": ["128m"],
        "--cpus": ["1"],
        "--pids-limit": ["64"],
        "--stop-timeout": ["2"],
        "--log-driver": ["none"],
        "--tmpfs": [
            "/work:uid=65534,gid=65534,mode=755,nosuid,nodev,exec,nr_inodes=8256,size=32m",
            "/tmp:uid=65534,gid=65534,mode=1777,nosuid,nodev,noexec,nr_inodes=4160,size=16m",
            "/dev/shm:uid=65534,gid=65534,mode=1777,nosuid,nodev,noexec,nr_inodes=4160,size=16m",
        ],
    }
    assert {flag: values(text, flag) for flag in expected} == expected
    assert {"nofile=256", "fsize=8388608"} <= set(values(text, "--ulimit"))
    assert "--read-only" in words(text)
    assert words(text)[-3:] == ["python:3.12-slim", "python3", "-"]


@pytest.mark.parametrize("target", ["docker", "compose"])
@pytest.mark.parametrize("mistake", ["uts", "seccomp:default", "nproc", "device", "internal"])
def test_widely_copied_mistakes_are_absent(export, target, mistake):
    assert mistake not in export(target)


def test_the_baseline_is_dockers_defaults_with_limits(export):
    text = export("docker", "--profile", "docker-baseline")
    assert not {"--cap-drop", "--read-only", "--network", "--security-opt"} & set(words(text))
    assert values(text, "--memory-swap") == ["512m"]


def test_flags_override_the_profile(export):
    flags = ["--profile", "agent", "--cpus", "0.25", "--memory", "100000001", "--image", "mine:1"]
    text = export("docker", *flags, "--", "node", "-e", "1 + 1")
    assert values(text, "--cpus") + values(text, "--memory") == ["0.250", "100000001"]
    assert values(text, "--workdir") == ["/workspace"]
    assert words(text)[-4:] == ["mine:1", "node", "-e", "1 + 1"]


def test_a_users_text_stays_text(export):
    flags = ["--env", f"A={AWKWARD}"]
    unexpanded = AWKWARD.replace("$", "$$")
    assert f"A={AWKWARD}" in values(export("docker", *flags), "--env")
    assert f"A={unexpanded}" in service(export("compose", *flags))["environment"]
    (container,) = objects(export("kubernetes", *flags))["Pod"]["spec"]["containers"]
    assert {"name": "A", "value": unexpanded} in container["env"]


@pytest.mark.parametrize("word", ["no", "Null", "~", "1e3", "0o7", "1:30", "", "*a", "2024-01-01"])
def test_a_word_that_yaml_would_convert_stays_a_string(export, word):
    assert service(export("compose", "--", "echo", word))["command"] == ["echo", word]


def test_a_comma_in_a_path_starts_no_mount_option(export, tmp_path):
    folder = tmp_path / "a,readonly=false"
    folder.mkdir()
    (mount,) = values(export("docker", "--mount", f"{folder}:/work-input"), "--mount")
    assert mount == f'type=bind,"source={folder}",target=/work-input,readonly'


@pytest.mark.skipif(not os.path.ismount("/dev/shm"), reason="/dev has no /dev/shm mounted beneath")
def test_mounts_beneath_a_read_only_folder_are_read_only_too(export, tmp_path):
    flags = ["--mount", "/dev:/nested", "--mount", f"{tmp_path}:/plain"]
    nested, plain = values(export("docker", *flags), "--mount")
    assert "bind-recursive=readonly" in nested and "bind-recursive" not in plain
    nested, plain = service(export("compose", *flags))["volumes"]
    assert nested["bind"]["recursive"] == "readonly" and "bind" not in plain


def test_compose_keeps_the_engines_names_for_networks_and_volumes(export):
    file = yaml.safe_load(export("compose", "--network", "lab", "--mount", "volume:out:/out:rw"))
    assert file["networks"] == {"lab": {"name": "lab", "external": True}}
    assert file["volumes"]["out"]["name"] == "out"
    assert file["services"]["sandbox"]["volumes"] == [
        {"type": "volume", "source": "out", "target": "/out", "read_only": False}
    ]


def test_the_network_policy_selects_the_pod_and_allows_nothing(export):
    found = objects(export("kubernetes"))
    assert list(found) == ["NetworkPolicy", "Pod"]
    assert found["NetworkPolicy"]["spec"] == {
        "podSelector": {"matchLabels": found["Pod"]["metadata"]["labels"]},
        "policyTypes": ["Ingress", "Egress"],
    }
    assert list(objects(export("kubernetes", "--network", "full"))) == ["Pod"]


def test_the_pod_is_restricted(export):
    spec = objects(export("kubernetes", "--runtime", "gvisor"))["Pod"]["spec"]
    (container,) = spec["containers"]
    assert (spec["automountServiceAccountToken"], spec["runtimeClassName"]) == (False, "gvisor")
    assert spec["securityContext"]["runAsNonRoot"] is True
    assert spec["securityContext"]["seccompProfile"] == {"type": "RuntimeDefault"}
    assert container["securityContext"] == {
        "allowPrivilegeEscalation": False,
        "readOnlyRootFilesystem": True,
        "capabilities": {"drop": ["ALL"]},
    }
    assert container["resources"]["limits"] == {"memory": "128Mi", "cpu": "1000m"}
    assert {"name": "work", "emptyDir": {"medium": "Memory", "sizeLimit": "32Mi"}} in spec[
        "volumes"
    ]
    input_mount = {"name": "input", "mountPath": "/work-input", "readOnly": True}
    assert input_mount in container["volumeMounts"]


def test_seccomp_is_an_allow_list_that_flags_extend(export):
    def answers(call, *flags):
        profile = json.loads(export("seccomp", *flags))
        assert (profile["defaultAction"], profile["defaultErrnoRet"]) == ("SCMP_ACT_ERRNO", 38)
        rules = [rule for rule in profile["syscalls"] if call in rule["names"]]
        return [(rule["action"], rule.get("errnoRet")) for rule in rules]

    allowed = ("SCMP_ACT_ALLOW", None)
    assert answers("read") == [allowed]
    assert answers("clone3") == [("SCMP_ACT_ERRNO", 38)]
    assert allowed not in answers("ptrace")
    assert answers("ptrace", "--allow-syscall", "ptrace") == [allowed]


def test_no_seccomp_rule_tests_one_argument_twice(export):
    """runc would join two such tests with "or", where the filter means "and"."""
    for rule in json.loads(export("seccomp"))["syscalls"]:
        indices = [test["index"] for test in rule.get("args", [])]
        assert len(indices) == len(set(indices)), rule


@pytest.mark.parametrize("target", ["docker", "compose", "kubernetes"])
def test_a_comment_says_what_is_lost(export, target):
    plain = comment(export(target))
    assert "deadline" in plain and "output stream" in plain and "--allow-host" not in plain
    assert "--allow-host" in comment(export(target, "--allow-host", "example.test"))


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        ([], "export to what"),
        (["helm"], "cannot export to 'helm'"),
        (["docker", "--profile", "subprocess"], "no boundary"),
        (["seccomp", "--profile", "docker-baseline"], "the engine's own filter"),
        (["seccomp", "--allow-syscall", "ptracer"], "ptracer"),
        (["docker", "--image=--privileged"], "--privileged"),
        (["kubernetes", "--network", "lab"], "cannot join"),
        (["compose", "--", "echo", "\udcff"], "YAML"),
    ],
)
def test_bad_input_is_a_usage_error(cli, args, cause):
    done = cli("export", *args)
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.startswith("agent-sandbox: error: ") and cause in done.stderr


def test_export_and_run_agree_on_the_name_warm(cli):
    assert cli("export", "docker", "--backend", "warm").returncode == 0
    result = cli.result("--backend", "warm", "--", "true")
    assert (result["status"], result["backend"]) == ("ok", "native")
