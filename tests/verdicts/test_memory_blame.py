"""Memory verdicts are true, and fall on the command that earned them."""

import json

import pytest

HOLD = "box.run_code('kept = b\"x\" * 80_000_000')\n"
KEPT = "box.run_code('len(kept)').text"


@pytest.fixture
def needs_files_in_memory(backend):
    if backend == "landlock":
        pytest.skip("its files are on disk, and these tests fill the memory with them")


@pytest.mark.parametrize(
    "hog",
    [
        "python3 -c 'import time; more = b\"y\" * 70_000_000; time.sleep(60)'",
        "head -c 100000000 /dev/zero > big; sleep 60",
    ],
    ids=["heap", "files"],
)
def test_the_newcomer_that_overfills_ends_and_the_idle_are_spared(request, in_box, hog):
    if "big" in hog:
        request.getfixturevalue("needs_files_in_memory")
    script = f"""{HOLD}
idle = box.exec("sleep 600", background=True)
hog = box.exec({hog!r})
box.exec("rm -f big")
answer = [hog.status, idle.poll() is None, {KEPT}]
"""
    assert in_box(script, memory="128m") == ["out_of_memory", True, "80000000"]


@pytest.mark.usefixtures("needs_files_in_memory")
def test_a_command_that_starts_just_before_the_one_that_overfills_is_spared(in_box):
    script = f"""{HOLD}
answer = []
for _ in range(20):
    idle = box.exec("sleep 600", background=True)
    hog = box.exec("head -c 100000000 /dev/zero > big; sleep 60")
    box.exec("rm -f big")
    answer.append([hog.status, idle.poll() is None, {KEPT}])
    idle.kill()
    if answer[-1] != answer[0]:
        break
"""
    assert in_box(script, memory="128m") == [["out_of_memory", True, "80000000"]] * 20


@pytest.mark.usefixtures("needs_files_in_memory")
def test_an_idle_interpreter_does_not_pay_for_two_that_grow_at_once(in_box):
    script = f"""{HOLD}
box.exec("python3 -c 'import asyncio, time; time.sleep(600)'", background=True)
hog = box.exec("head -c 100000000 /dev/zero > big; sleep 60")
box.exec("rm -f big")
answer = [hog.status, {KEPT}]
"""
    assert in_box(script, memory="128m") == ["out_of_memory", "80000000"]


@pytest.mark.usefixtures("needs_files_in_memory")
def test_files_are_held_against_their_writer_and_not_a_newer_busy_command(in_box):
    script = """
box.exec("mkfifo go")
code = "f = open('big', 'wb'); open('go').read(); [f.write(bytes(9999)) for _ in range(10**6)]"
writer = box.exec(["python3", "-c", code], background=True)
busy = box.exec("echo > go; while :; do :; done", background=True)
answer = [writer.wait().status, busy.poll() is None]
"""
    assert in_box(script, memory="128m") == ["out_of_memory", True]


def test_an_old_command_that_overfills_ends_and_a_newer_one_is_spared(in_box):
    script = """
box.run_code("1")
idle = box.exec("sleep 600", background=True)
cell = box.run_code("more = b'y' * 200_000_000; import time; time.sleep(60)")
answer = [cell.status, idle.poll() is None]
"""
    assert in_box(script, memory="128m") == ["out_of_memory", True]


@pytest.mark.usefixtures("needs_files_in_memory")
def test_a_command_can_clear_files_that_filled_the_memory_and_the_limit_then_holds(in_box):
    script = """
fill = "exec dd if=/dev/zero of=big bs=4k count=50000"
grow = ["python3", "-c", "import time; x = b'x' * (66 << 20); time.sleep(60)"]
clear = ["python3", "-c", "import os, time; time.sleep(0.1); os.remove('big')"]
answer = [box.exec(command).status for command in (fill, clear, grow, "true")]
"""
    assert in_box(script, memory="64m") == ["out_of_memory", "ok", "out_of_memory", "ok"]


@pytest.mark.usefixtures("needs_files_in_memory")
def test_the_room_to_clear_up_is_no_room_to_go_on(in_box):
    script = """
fill = "exec dd if=/dev/zero of=big bs=4k count=50000 oflag=append conv=notrunc"
grow = ["python3", "-c", "import time; x = b'x' * (40 << 20); time.sleep(60)"]
answer = [box.exec(command).status for command in (fill, grow, fill)]
"""
    assert in_box(script, memory="64m") == ["out_of_memory"] * 3


def test_a_command_can_undo_chmod_644(in_box):
    script = """
box.exec("mkdir sub; chmod -R 644 .")
answer = box.exec("chmod -R u+rwX . && echo back").stdout
"""
    assert in_box(script) == "back\n"


def test_children_that_share_their_parents_memory_are_not_out_of_memory(caller):
    code = """
import os
data = b"x" * 92_000_000
for _ in range(60):
    if os.fork() == 0:
        os._exit(0)
    os.wait()
"""
    jobs = (json.dumps({"code": code}) + "\n") * 6
    done = caller("batch", "-", "--quiet", "--jobs", 6, "--timeout", 120, input=jobs)
    results = [json.loads(line) for line in done.stdout.splitlines()]
    assert [result["status"] for result in results] == ["ok"] * 6
    assert all(92e6 < result["peak_memory_bytes"] < 120e6 for result in results)


def test_the_peak_counts_shared_pages_once_and_libraries_not_at_all(caller):
    code = """
import os, time
data = b"x" * 15_000_000
for _ in range(5):
    if os.fork() == 0:
        break
time.sleep(0.3)
"""
    assert 15e6 < caller.result("--code", code)["peak_memory_bytes"] < 40e6


def test_a_program_that_wakes_from_a_long_sleep_is_still_held_to_the_limit(caller):
    code = "import time; time.sleep(0.4); x = b'x' * 200_000_000; time.sleep(60)"
    assert caller.result("--timeout", 120, "--code", code)["status"] == "out_of_memory"


def test_only_a_command_that_met_a_full_folder_is_told_of_it(in_box):
    script = """
idle = box.exec("cat", background=True)
time.sleep(0.2)
fill = "head -c 9000000 /dev/zero > {}"
results = [box.exec(line) for line in (fill.format("a"), "ls", "false", fill.format("b"))]
idle.close_stdin()
answer = [list(result.limits_hit) for result in (*results, idle.wait())]
"""
    assert in_box(script, workspace="4m") == [["workspace"], [], [], ["workspace"], []]


def test_a_file_at_the_size_limit_is_held_only_against_its_writer(in_box):
    script = """
first = box.exec(["python3", "-c", "open('big', 'wb').write(bytes(2 << 20))"])
time.sleep(0.02)
answer = [list(first.limits_hit), list(box.exec("sleep 0.05; false").limits_hit)]
"""
    assert in_box(script, fsize="1m") == [["fsize"], []]
