"""Any line that Python's json.dumps writes is a job, and nothing else is."""

import json
import math
import random

import pytest

from batch.feeding import lines, parse
from helpers import SANITIZED

ODD = [math.nan, math.inf, -math.inf, 2**64, -(10**400), "\ud83d", "\udc00x", {"\0": [2**70, 0.1]}]


@pytest.fixture(params=["cli", "user_cli"])
def any_cli(request):
    return request.getfixturevalue(request.param)


def test_an_id_and_meta_come_back_as_they_were_and_resume(any_cli, user_dir):
    jobs = [{"id": odd, "meta": [odd], "code": f"print({n})"} for n, odd in enumerate(ODD)]
    flags = ["batch", "-", "--jobs", 1, "--out", user_dir / "out", "--resume"]
    assert any_cli(*flags, input=lines(jobs)).returncode == 0
    assert f"{len(ODD)} done earlier" in any_cli(*flags, input=lines(jobs)).stderr
    results = parse((user_dir / "out").read_text())
    got = [
        {"id": r["id"], "meta": r["meta"], "code": f"print({int(r['stdout'])})"} for r in results
    ]
    assert lines(got) == lines(jobs)


def test_half_an_emoji_reaches_the_program_as_a_replacement_character(cli):
    job = {"code": "print(ascii('\ud83d😀' + input()))", "stdin": "\ude00é"}
    (result,) = parse(cli("batch", "-", input=lines([job])).stdout)
    assert result["stdout"] == ascii("\ufffd😀\ufffdé") + "\n"


@pytest.mark.parametrize("key", ["timeout", "code", "stdin"])
def test_nan_where_it_means_nothing_is_that_jobs_error(cli, key):
    (result,) = parse(
        cli("batch", "-", input=lines([{"id": "a", "code": "", key: math.nan}])).stdout
    )
    assert (result["id"], result["status"]) == ("a", "error")
    assert key in result["error"]


def test_a_line_that_cannot_be_read_takes_no_jobs_id(any_cli):
    text = '{"id": 2, "code": "pri\n[2]\n' + lines({"id": n, "code": "pass"} for n in (1, 2))
    results = parse(any_cli("batch", "-", "--jobs", 1, input=text).stdout)
    assert [(r["id"], r.get("line")) for r in results] == [
        (None, 1),
        (None, 2),
        (1, None),
        (2, None),
    ]


@pytest.mark.parametrize(
    ("meta", "said"),
    [("[" + "{}," * 10**6 + "{}]", "500000 JSON values"), ("[" * 10**5 + "]" * 10**5, "nested")],
    ids=["wide", "deep"],
)
def test_too_many_values_are_refused_in_little_memory_and_keep_the_id(cli, meta, said):
    # AddressSanitizer maps terabytes for itself, so only the plain build can be held to the bound.
    bounded = cli if SANITIZED else type(cli)("prlimit", f"--data={64 << 20}", *cli.argv)
    text = f'{{"meta": {meta}, "code": "", "id": "big"}}\n'
    (result,) = parse(bounded("batch", "-", "--jobs", 1, input=text).stdout)
    assert result["id"] == "big"
    assert said in result["error"]


def test_a_line_is_read_exactly_when_python_reads_it(cli):
    whole = json.dumps({"a": [0, -1.5e-9, None, True, {}], "b\n": {"é😀": [[math.nan], "x"]}})
    chance = random.Random(0)
    texts = []
    for _ in range(4000):
        at, stray = chance.randrange(len(whole)), chance.choice(["", *'{}[],:" \\0-.eu\t'])
        texts.append(f'{{"meta": {whole[:at]}{stray}{whole[at + chance.randrange(3) :]}}}')
    results = parse(cli("batch", "-", "--jobs", 1, input="\n".join(texts)).stdout)
    assert len(results) == len(texts)
    for text, result in zip(texts, results):
        try:
            meta = json.loads(text)["meta"]
        except ValueError:
            assert "not valid JSON" in result["error"], text
        else:
            assert json.dumps(result.get("meta")) == json.dumps(meta), text
