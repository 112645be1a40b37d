"""The audit trail."""

import datetime
import hashlib
import json
import os
import socket
import threading

import pytest

from network.rig import output, shell, with_mounts


@pytest.fixture
def log(tmp_path):
    return tmp_path / "audit.jsonl"


def read(log):
    return [json.loads(line) for line in log.read_text("ascii").splitlines()]


def only(entries, event):
    [entry] = [entry for entry in entries if entry["event"] == event]
    return entry


def sha256(text):
    return hashlib.sha256(text.encode()).hexdigest()


def test_a_run_is_told_from_start_to_end(cli, log, tmp_path, web, other):
    (tmp_path / "in.txt").write_text("given")
    script = f"curl -s {web.url} {other.url} >/dev/null; printf made > out.txt; seq 9999; exit 3"
    flags = ["--file-in", tmp_path / "in.txt", "--file-out", "out.txt", "--allow-host", web.host]
    flags += ["--session", "s1", "--env", "TOKEN=hidden", "--audit-log", log]
    result = shell(cli, script, *flags)

    entries = read(log)
    assert (entries[0]["event"], entries[-1]["event"]) == ("opened", "closed")
    for entry in entries:
        assert (entry["session"], entry["run"]) == ("s1", entries[0]["run"])
        assert entry["enforced"] == result["enforced"]
        age = (
            datetime.datetime.now().timestamp()
            - datetime.datetime.fromisoformat(entry["time"]).timestamp()
        )
        assert 0 <= age < 600
    command, ended = only(entries, "command"), only(entries, "result")
    assert (command["code"], command["code_sha256"]) == (script, sha256(script))
    files = {(e["event"], e["name"], e["sha256"]) for e in entries if "sha256" in e}
    assert {
        ("file_in", "in.txt", sha256("given")),
        ("file_out", "out.txt", sha256("made")),
    } <= files
    decisions = [(e["decision"], e["target"]) for e in entries if e["event"] == "network"]
    assert decisions == [("allowed", web.host), ("refused", other.host)]
    assert only(entries, "limit")["limit"] == "network"
    assert (ended["status"], ended["exit_code"]) == ("exited", 3)
    assert ended["stdout_sha256"] == sha256(result["stdout"])
    assert (
        ended["stdout_cut"] and len(ended["stdout"]) < 8300 and ended["stdout"].endswith("9999\n")
    )
    assert "hidden" not in log.read_text() and entries[0]["env_names"].count("TOKEN") == 1
    assert log.stat().st_mode & 0o777 == 0o600


def test_output_and_file_names_cannot_forge_an_entry(cli, log):
    code = r"""import os
forged = b'"}\n{"event":"forged"}\r\n\x1b[2J\xff\xe2\x80\xa8'
os.write(1, forged + b"\0")
open(forged, "w").close()"""
    cli.result("--code", code, "--file-out", "*forged*", "--audit-log", log)
    entries = read(log)
    assert "forged" not in [entry["event"] for entry in entries]
    assert '\n{"event":"forged"}' in only(entries, "result")["stdout"]
    assert '\n{"event":"forged"}' in only(entries, "file_out")["name"]


def test_concurrent_runs_do_not_interleave(cli, log):
    jobs = "\n".join(json.dumps({"language": "sh", "code": f"# {'x' * 100_000}"}) for _ in range(6))
    command = ["batch", "-", "--jobs", "3", "--audit-log", log]
    threads = [threading.Thread(target=cli, args=command, kwargs={"input": jobs}) for _ in range(2)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    runs = {}
    for entry in read(log):
        if entry["event"] != "file_in":
            runs.setdefault(entry["run"], []).append(entry["event"])
    assert list(runs.values()) == [["opened", "command", "result", "closed"]] * 12


@pytest.mark.parametrize("name", ["/dev/full", "absent/log", "."])
def test_a_log_that_cannot_be_written_refuses_the_run(cli, tmp_path, name):
    done = cli("run", "--audit-log", name, "--code", "print('ran')", cwd=tmp_path)
    assert (done.returncode, done.stdout) == (125, "")
    assert "audit log" in done.stderr


def test_a_full_disk_stops_connections_and_leaves_no_half_entry(cli, tmp_path, log, web):
    small = tmp_path / "small"
    small.mkdir()
    wrapper = (
        f'mount -t tmpfs -o size=8k none {small}; trap "cp {small}/log {log}" EXIT; "$@"; exit'
    )
    script = f"while curl -sf -o /dev/null {web.url}; do :; done"
    flags = ["--allow-host", web.host, "--audit-log", small / "log"]
    result = shell(with_mounts(cli, wrapper), script, *flags)
    assert result["status"] == "error" and "No space left" in result["error"]
    assert 0 < len(web.seen) == sum(entry["event"] == "network" for entry in read(log))


def test_a_log_that_the_program_could_reach_is_refused(cli, tmp_path, log):
    forge = ["--language", "sh", "--code", f"echo forged | tee {log.name}"]
    mounted = cli("run", "--audit-log", log, "--mount", f"{tmp_path}:/data:rw", *forge)
    shared = cli("run", "--audit-log", "/dev/stdout", *forge)
    returned = cli("run", "--audit-log", log, "--file-out", "*", "--out-dir", tmp_path, *forge)
    assert [done.returncode for done in (mounted, shared, returned)] == [125] * 3
    assert "forged" not in shared.stdout.splitlines()
    assert read(log)[-1]["event"] == "closed"


def test_a_sandbox_that_never_opened_is_recorded(cli, log):
    cli("run", "--audit-log", log, "--allow-host", "@absent", "--code", "")
    assert "@absent" in only(read(log), "closed")["error"]


@pytest.fixture
def logging_host(cli, tmp_path):
    """The command, with `tmp_path`'s dev and run in place of the host's."""
    (tmp_path / "run/systemd/journal").mkdir(parents=True)
    (tmp_path / "dev").mkdir()
    devices = "null zero full random urandom tty"
    script = f"""cd {tmp_path}
        for d in {devices}; do touch dev/$d; mount --bind /dev/$d dev/$d; done
        mount -n --rbind dev /dev; mount -n --bind run /run"""
    return with_mounts(cli, script)


def collect(path, work):
    """Return the messages that a daemon at `path` gets during `work`, up to the last entry."""
    messages = []

    def listen():
        while not messages or b'"event":"closed"' not in messages[-1]:
            message, fds, _, _ = socket.recv_fds(daemon, 1 << 20, 1)
            for fd in fds:
                message = os.pread(fd, 1 << 24, 0)
                os.close(fd)
            messages.append(message)

    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as daemon:
        daemon.bind(str(path))
        listener = threading.Thread(target=listen, daemon=True)
        listener.start()
        work()
        listener.join()
    return [message.decode() for message in messages]


def test_the_journal_gets_each_entry_whole_however_large(logging_host, tmp_path):
    program = tmp_path / "big.sh"
    program.write_text(f"# {'x' * 500_000}\necho ran")
    flags = ["--file", program, "--audit-log", "journald"]
    messages = collect(
        tmp_path / "run/systemd/journal/socket", lambda: output(logging_host.result(*flags))
    )
    fields = [dict(line.split("=", 1) for line in message.splitlines()) for message in messages]
    assert {each["SYSLOG_IDENTIFIER"] for each in fields} == {"agent-sandbox"}
    entries = [json.loads(each["MESSAGE"]) for each in fields]
    assert only(entries, "command")["code"] == program.read_text()


def test_syslog_gets_entries_that_fit_it(logging_host, tmp_path):
    script = f"# {'x' * 20_000}\nseq 9999"
    messages = collect(
        tmp_path / "dev/log", lambda: output(shell(logging_host, script, "--audit-log", "syslog"))
    )
    assert all(each.startswith("<86>agent-sandbox[") and len(each) < 8192 for each in messages)
    entries = [json.loads(each.split(": ", 1)[1]) for each in messages]
    assert only(entries, "command")["code_sha256"] == sha256(script)


@pytest.mark.parametrize("daemon", ["journald", "syslog"])
def test_an_absent_daemon_refuses_the_run(logging_host, daemon):
    done = logging_host("run", "--audit-log", daemon, "--code", "print('ran')")
    assert (done.returncode, done.stdout) == (125, "")
    assert f"cannot open the audit log '{daemon}'" in done.stderr
