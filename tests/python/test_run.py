"""Sandbox.run: one program in a fresh sandbox."""

import os
import pickle
import signal
import subprocess
import sys
import threading
import venv

import pytest

from agent_sandbox import Limits, RefusedError, Sandbox, SandboxWarning, UsageError

pytestmark = pytest.mark.usefixtures("no_leaks")


def test_input_and_files_go_in_and_come_out():
    code = "print(input()); open('b.txt', 'wb').write(open('a.csv', 'rb').read()[::-1])"
    result = Sandbox().run(
        code=code,
        profile="hardened",
        stdin="hé",
        files_in={"a.csv": b"\xff\0x"},
        files_out=["b.txt", "absent"],
        limits=Limits(wall_seconds=60),
    )
    assert (result.ok, result.exit_code, result.stdout) == (True, 0, "hé\n")
    assert result.files_out == {"b.txt": b"x\0\xff"}
    assert list(result.files_missing) == ["absent"]
    assert result.summary() == f"[native/hardened] exit=0 {result.duration_s:.2f}s"
    assert pickle.loads(pickle.dumps(result)) == result


def test_a_path_is_the_hosts_file_and_a_string_is_content(tmp_path):
    (tmp_path / "host.txt").write_text("from the host")
    files = {"a": tmp_path / "host.txt", "b": str(tmp_path / "host.txt")}
    result = Sandbox().run(argv=["cat", "a", "b"], files_in=files)
    assert result.stdout == f"from the host{tmp_path}/host.txt"


def test_a_failing_program_is_a_result():
    result = Sandbox().run("printf '\\377'; exit 3", language="sh")
    assert (result.ok, result.status, result.exit_code) == (False, "exited", 3)
    assert (result.stdout, result.stdout_bytes) == ("\ufffd", b"\xff")


def test_a_timeout_is_a_result_with_a_hint():
    result = Sandbox().run(argv=["sleep", "1000"], limits=Limits(wall_seconds=0.1))
    assert (result.timed_out, result.limits_hit) == (True, ["wall"])
    assert "time limit" in result.hints[0]
    assert result.summary().endswith("TIMED_OUT")


def test_a_call_overrides_the_sandbox_and_adds_to_its_variables():
    sandbox = Sandbox(limits=Limits(nofile=50), env={"A": "1", "B": "1"})
    script = "echo $(ulimit -n) $A $B"
    assert sandbox.run(script, language="sh").stdout == "50 1 1\n"
    assert sandbox.run(script, language="sh", nofile=60, env={"B": "2"}).stdout == "60 1 2\n"


@pytest.mark.parametrize(
    "form", [lambda d: [f"{d}:/data"], lambda d: [(d, "/data")], lambda d: {d: "/data"}]
)
def test_mounts_in_each_form(tmp_path, form):
    (tmp_path / "seen").touch()
    assert Sandbox(mounts=form(tmp_path)).run(argv=["ls", "/data"]).stdout == "seen\n"


def test_the_callers_interpreter_brings_its_packages(tmp_path):
    venv.create(tmp_path / "env", symlinks=True)
    next(tmp_path.glob("env/lib/*/site-packages")).joinpath("mine.py").write_text("print('mine')")
    program = """if True:
        import sys, agent_sandbox
        for python in (None, sys.executable):
            print(agent_sandbox.Sandbox(python=python).run("import mine").stdout or "absent")
    """
    env = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path[:3])}
    output = subprocess.check_output([tmp_path / "env/bin/python", "-c", program], env=env)
    assert output.split() == [b"absent", b"mine"]


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({}, "either code or argv"),
        ({"code": "", "argv": ["true"]}, "either code or argv"),
        ({"argv": "ls -l"}, "list of words"),
        ({"argv": ["echo", "a\0b"]}, "NUL"),
        ({"code": "", "language": "cobol"}, "cobol"),
        ({"code": "", "profile": "hardend"}, "hardened"),
        ({"code": "", "memroy": "1g"}, "memory"),
        ({"code": "", "limits": Limits(wall_seconds=0)}, "timeout"),
        ({"code": "", "files_in": {"../up": "x"}}, "../up"),
    ],
)
def test_a_wrong_request_raises_and_names_the_cause(keywords, words):
    with pytest.raises(UsageError, match=words):
        Sandbox().run(**keywords)


def test_a_protection_that_cannot_be_applied_raises(monkeypatch):
    monkeypatch.setenv("PATH", "/nonexistent")
    with pytest.raises(RefusedError, match="docker"):
        Sandbox(backend="docker").run("pass")


def test_the_unsafe_profile_warns():
    with pytest.warns(SandboxWarning, match="subprocess"):
        assert Sandbox("subprocess").run(argv=["true"]).ok


def test_callbacks_get_whole_characters_on_the_callers_thread():
    seen = []
    script = r"printf '\303'; sleep 0.05; printf '\251'; echo oops >&2"
    result = Sandbox().run(
        script,
        language="sh",
        on_stdout=lambda text: seen.append((text, threading.current_thread())),
        on_stderr=lambda text: seen.append((text, threading.current_thread())),
    )
    assert sorted(seen) == [
        ("oops\n", threading.current_thread()),
        ("é", threading.current_thread()),
    ]
    assert result.stdout == "é"


@pytest.mark.parametrize("on_main_thread", [True, False])
def test_a_callback_that_raises_ends_the_run(sleeper, on_main_thread):
    caught = []

    def refuse(text):
        sleeper.await_start()
        raise LookupError(text)

    def run():
        try:
            Sandbox(timeout=3600).run(f"echo hi; {sleeper.line}", language="sh", on_stdout=refuse)
        except LookupError as error:
            caught.extend(error.args)

    thread = threading.Thread(target=run)
    run() if on_main_thread else (thread.start(), thread.join())
    assert caught == ["hi\n"]
    assert not sleeper.running()


def test_ctrl_c_ends_the_sandbox_before_it_is_raised(sleeper):
    def interrupt():
        sleeper.await_start()  # which also shows that the run does not hold the GIL
        os.kill(os.getpid(), signal.SIGINT)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=interrupt).start()
    with pytest.raises(KeyboardInterrupt):
        Sandbox(timeout=3600).run(argv=sleeper.argv)
    signal.signal(signal.SIGINT, previous)
    assert not sleeper.running()
