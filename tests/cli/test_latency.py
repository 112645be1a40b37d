"""`latency` pairs its samples, drops failed runs and reports what it measured."""

import json
import statistics

import pytest

# Stands in for a sandbox: it logs its turn and gives the answer without the cost of Python.
ANSWER = "/bin/echo 42055007"


@pytest.fixture
def latency(cli, no_engines, tmp_path):
    def run(*args, status=0):
        done = cli("latency", "--out", "r.json", "--force", *args, cwd=tmp_path, env=no_engines)
        assert done.returncode == status, done.stderr
        done.report = json.loads((tmp_path / "r.json").read_text()) if status == 0 else None
        return done

    return run


def test_the_report_holds_every_sample_and_each_pair(latency):
    done = latency(
        "--profiles", "subprocess", "hardened@native", "--wrap", "/usr/bin/python3 -", "--rounds", 6
    )
    report = done.report
    assert (report["format"], report["rounds"], report["seed"]) == (1, 6, 0)
    samples = {target["name"]: target["samples_s"] for target in report["targets"]}
    assert list(samples) == ["subprocess", "hardened@native", "python3"]
    for target in report["targets"]:
        assert len(target["samples_s"]) == 6
        assert target["median_s"] == pytest.approx(statistics.median(target["samples_s"]))
    assert len(report["pairs"]) == 3
    for pair in report["pairs"]:
        d = [a - b for a, b in zip(samples[pair["a"]], samples[pair["b"]])]
        assert pair["ci95_s"] == pytest.approx([min(d), max(d)])  # as it is for six pairs
        assert pair["conclusion"] in done.stdout
    assert "#" in done.stdout.splitlines()[3]


def test_an_absent_engine_is_left_out_by_default_and_an_error_when_named(latency):
    done = latency("--rounds", 1)
    assert [target["name"] for target in done.report["targets"]] == ["subprocess", "hardened"]
    assert "leaving out docker-baseline" in done.stderr
    assert done.report["pairs"][0]["ci95_s"] == [None, None]
    assert "docker" in latency("--profiles", "docker-baseline", status=1).stderr


def test_the_seed_fixes_a_shuffled_order_after_two_warm_up_rounds(latency, tmp_path):
    def turns(seed):
        wraps = [f"--wrap={name}=printf {name} >> log; {ANSWER}" for name in "abc"]
        (tmp_path / "log").write_text("")
        latency(*wraps, "--rounds", 10, "--seed", seed)
        log = (tmp_path / "log").read_text()
        return [log[i : i + 3] for i in range(0, len(log), 3)]

    rounds = turns(1)
    assert ["".join(sorted(each)) for each in rounds] == ["abc"] * 12
    assert len(set(rounds)) > 2
    assert turns(1) == rounds != turns(2)


def test_a_real_difference_is_found_with_its_sign(latency):
    wraps = ["--wrap", f"quick={ANSWER}", "--wrap", f"slow=/bin/sleep 0.1; {ANSWER}"]
    (pair,) = latency(*wraps, "--rounds", 9).report["pairs"]
    assert (pair["a"], pair["b"]) == ("slow", "quick")
    assert pair["estimate_s"] > 0


def test_a_round_with_a_failed_run_is_taken_again(latency, tmp_path):
    flaky = f'flaky=printf x >> log; read n < log; [ "$n" != xxxx ] && {ANSWER}'
    report = latency("--wrap", flaky, "--rounds", 5).report
    assert (report["discarded_rounds"], len(report["targets"][0]["samples_s"])) == (1, 5)
    assert (tmp_path / "log").read_text() == "x" * (2 + 5 + 1)


@pytest.mark.parametrize("command", ["/bin/true", "/bin/cat", "/bin/false", "absent"])
def test_a_command_that_does_not_run_the_program_gives_no_samples(latency, tmp_path, command):
    assert "agent-sandbox: error:" in latency("--wrap", command, status=1).stderr
    assert not (tmp_path / "r.json").exists()


def test_a_target_can_be_set_against_itself_and_against_its_warm_start(latency):
    report = latency("--profiles", "hardened", "hardened", "hardened@warm", "--rounds", 1).report
    assert [t["name"] for t in report["targets"]] == ["hardened", "hardened#2", "hardened@warm"]


def test_ablate_prices_each_protection(latency):
    done = latency("--profiles", "hardened", "--ablate", "--rounds", 1)
    priced = {target.get("without") for target in done.report["targets"]}
    assert {"seccomp", "network", "memory", "pid_namespace"} <= priced
    assert {pair["a"] for pair in done.report["pairs"]} == {"hardened"}


def test_an_existing_report_is_kept_without_force(cli, tmp_path):
    (tmp_path / "r.json").write_text("mine")
    done = cli("latency", "--wrap", ANSWER, "--out", tmp_path / "r.json")
    assert (done.returncode, (tmp_path / "r.json").read_text()) == (2, "mine")
    assert "--force" in done.stderr
