"""Box.run_code: the stateful interpreter."""

import json
import socket

import pytest

from agent_sandbox import Sandbox, SandboxError
from helpers import wait_until


@pytest.fixture(scope="module")
def run():
    with Sandbox().open(profile="agent", timeout=120, grace=60) as box:
        yield box.run_code


def test_variables_last_and_the_last_expression_is_the_value(box):
    first, second = box.run_code("x = 1"), box.run_code("x + 1")
    assert (first.ok, first.text, first.count) == (True, None, 1)
    assert (second.text, second.error, second.count, second.state_lost) == ("2", None, 2, False)


@pytest.mark.parametrize(
    ("code", "text", "stdout"),
    [
        ("", None, ""),
        ("'é' ;  # hidden", None, ""),
        ("1  # shown;", "1", ""),
        ("\n    y = 1\n    y + 1\n", "2", ""),
        ("'é\\0'", "'é\\x00'", ""),
        ("\ufeffx = 2\r\nx * 2\r\n", "4", ""),
        ("print('no newline', end='')", None, "no newline"),
        ("__name__", "'__main__'", ""),
        ("import asyncio\nawait asyncio.sleep(0, 'awaited')", "'awaited'", ""),
        ("%matplotlib inline\nfor _ in 'ab':\n    !echo $((6 * 7))", None, "42\n42\n"),
        ('"""\n!echo no\n"""', "'\\n!echo no\\n'", ""),
        ("import os; print(1); os.system('echo 2'); print(3)", None, "1\n2\n3\n"),
        ("import os\nif os.fork(): os.wait()\n'once'", "'once'", ""),
        (
            "def f(n): return -n\nimport multiprocessing as m\nm.Pool(2).map(f, [1])",
            "[-1]",
            "",
        ),
        ("open('fresh.py', 'w').write('v = 5'); import fresh; fresh.v", "5", ""),
        ("x = '" + "a" * 3_000_000 + "'; len(x)", "3000000", ""),
    ],
    ids=lambda value: str(value)[:24].encode("unicode_escape").decode(),
)
def test_cells_behave_as_in_a_notebook(run, code, text, stdout):
    cell = run(code)
    assert (cell.error, cell.text, cell.stdout) == (None, text, stdout)
    assert len(cell.outputs) == (text is not None)


def test_an_error_has_a_name_a_message_and_the_cells_own_lines(run):
    run("def half(n):\n    return n / 0")
    error = run("print('before')\nhalf(1)").error
    assert (error.name, error.message) == ("ZeroDivisionError", "division by zero")
    assert "half(1)" in error.traceback and "return n / 0" in error.traceback
    assert "<interpreter>" not in error.traceback


@pytest.mark.parametrize(
    ("code", "name"),
    [
        ("1 +", "SyntaxError"),
        ("input()", "EOFError"),
        ("exit(3)", "SystemExit"),
        ("raise KeyboardInterrupt", "KeyboardInterrupt"),
    ],
)
def test_an_exception_keeps_the_variables(run, code, name):
    run("kept = 1")
    cell = run(code)
    assert (cell.status, cell.error.name, cell.timed_out) == ("exception", name, False)
    assert run("import sys; sys.stdin.read() or kept").text == "1"


def test_a_missing_module_gets_a_hint(run):
    assert "'nonesuch' is not in the sandbox" in run("import nonesuch").hints[0]


def test_a_full_folder_gets_a_hint():
    with Sandbox().open(workspace="1m") as box:
        cell = box.run_code("open('big', 'wb').write(bytes(2**21))")
    assert cell.hints == ["The working directory holds 1 MiB and /tmp 16 MiB; delete some files."]


def test_a_refused_host_gets_a_hint():
    code = """
        import http.client, os
        proxy = http.client.HTTPConnection(os.environ["http_proxy"].split("/")[2])
        proxy.request("CONNECT", os.environ["TARGET"])
        proxy.getresponse().status
    """
    with (
        socket.create_server(("127.0.0.1", 0)) as one,
        socket.create_server(("127.0.0.1", 0)) as two,
    ):
        allowed, other = (f"127.0.0.1:{server.getsockname()[1]}" for server in (one, two))
        with Sandbox().open(allow_hosts=[allowed]) as box:
            passed, refused = (box.run_code(code, env={"TARGET": at}) for at in (allowed, other))
    assert (passed.text, passed.limits_hit) == ("200", [])
    assert (refused.text, refused.limits_hit) == ("403", ["network"])
    assert other in refused.hints[0]


def test_variables_in_env_hold_for_one_cell(run):
    code = "import os; os.environ.get('ONCE')"
    assert (run(code, env={"ONCE": "a=b"}).text, run(code).text) == ("'a=b'", None)


def test_a_timeout_interrupts_and_keeps_the_variables(run):
    run("import time; kept = 2")
    cell = run("time.sleep(1000)", timeout=0.1)
    assert (cell.status, cell.limits_hit, cell.state_lost) == ("timed_out", ["wall"], False)
    assert run("kept").text == "2"


def test_a_cell_that_will_not_stop_costs_the_variables_and_says_so():
    with Sandbox().open(grace=0) as box:
        box.run_code("import signal; lost = 1; open('file', 'w').close()")
        # On a busy machine the interrupt could otherwise arrive before the sum has begun.
        box.run_code("signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])")
        cell = box.run_code("sum(range(10**15))", timeout=0.3)
        assert cell.timed_out and cell.state_lost and "variables" in cell.hints[-1]
        after = box.run_code("lost")
        assert (after.error.name, after.state_lost) == ("NameError", False)
        assert "file" in box.list()


def test_a_crash_keeps_the_output_and_the_next_cell_runs(box):
    cell = box.run_code("import os; print('last words'); os.abort()")
    assert (cell.status, cell.stdout, cell.state_lost) == ("crashed", "last words\n", True)
    assert "signal 6" in cell.error.message
    assert box.run_code("1").text == "1"


def test_an_end_between_cells_is_reported(box):
    pid = box.run_code("import os; os.getpid()").text
    box.exec(f"kill -9 {pid}")
    wait_until(lambda: not box.exec(f"test -e /proc/{pid}").ok, "the interpreter to end")
    cell = box.run_code("1")
    assert (cell.text, cell.state_lost) == ("1", True)


def test_running_out_of_memory_is_told_from_a_memory_error():
    with Sandbox().open(memory="64m", timeout=60) as box:
        assert not box.run_code("raise MemoryError").out_of_memory
        cell = box.run_code("x = b'x' * 2**28")
        assert (cell.status, cell.limits_hit) == ("out_of_memory", ["memory"])
        assert box.run_code("1").ok


def test_the_output_limit_is_for_each_cell():
    with Sandbox().open(output_limit=1000) as box:
        flood = box.run_code("print('a' * 5_000_000); 'b' * 5_000_000")
        assert flood.output_truncated and len(flood.stdout) + len(flood.text) < 2400
        quiet = box.run_code("print('fine')")
        assert (quiet.stdout, quiet.output_truncated) == ("fine\n", False)


def test_output_streams_while_the_cell_runs(box):
    code = "import os, time\nprint('go')\nwhile not os.path.exists('go'): time.sleep(0.01)"
    assert box.run_code(code, on_stdout=lambda _: box.write("go", "")).ok


def test_a_cell_cannot_break_the_interpreter_by_accident(box):
    box.write("ast.py", "raise SystemExit('the wrong module')")
    assert (
        box.run_code("import os, sys; sys.stdout = None; os.close(1); os.close(2); 1").text == "1"
    )
    assert box.run_code("2").text == "2"


def test_a_value_is_never_unpickled_on_the_host(run, tmp_path):
    trap = f"class T:\n def __reduce__(s): return open, ('{tmp_path}/made', 'w')\nT()"
    assert run(trap).text.startswith("<__main__.T")
    assert not (tmp_path / "made").exists()


def test_a_sandbox_without_python_says_so():
    with Sandbox().open(env={"PATH": "/nonexistent"}) as box:
        with pytest.raises(SandboxError, match="python3"):
            box.run_code("1")


def test_each_cell_is_in_the_audit_log(tmp_path):
    with Sandbox().open(audit_log=tmp_path / "log") as box:
        box.run_code("1")
        before = len((tmp_path / "log").read_text().splitlines())
        box.run_code("2")
        events = map(json.loads, (tmp_path / "log").read_text().splitlines()[before:])
    assert [event["event"] for event in events] == ["command", "result"]


def test_a_data_frame_comes_as_text_and_html(run):
    cell = run("import pandas; pandas.DataFrame({'n': ['<b>']})")
    assert cell.text.split() == ["n", "0", "<b>"]
    assert "<td>&lt;b&gt;</td>" in cell.html


@pytest.mark.parametrize(
    ("code", "count"),
    [
        ("plt.plot([1, 2])", 1),
        ("plt.plot([1]); plt.show(); plt.plot([2]); plt.show()", 2),
        ("figure, _ = plt.subplots(); figure", 1),
        ("import matplotlib; matplotlib.use('Agg'); plt.plot([1]); plt.show()", 1),
        ("plt.plot([1]); plt.close()", 0),
    ],
)
def test_each_figure_comes_once_as_png(run, code, count):
    cell = run(f"import matplotlib.pyplot as plt\n{code}")
    assert cell.error is None
    assert [image[:4] for image in cell.images] == [b"\x89PNG"] * count
    assert run("1").images == []


def test_magics_and_display_are_ipythons(box):
    if not box.exec(["python3", "-c", "import IPython, plotly, PIL"]).ok:
        pytest.skip("the sandbox's python3 lacks IPython, plotly or Pillow")
    assert box.run_code("import sys; n = 5; 'IPython' in sys.modules").text == "False"
    shown = box.run_code("from IPython.display import HTML, display; display(HTML('<b>x</b>'))")
    assert [output.html for output in shown.outputs] == ["<b>x</b>"]
    assert box.run_code("!echo {n}").stdout == "5\n"
    assert box.run_code("%%time\nn + 1").text == "6"
    assert box.run_code("_").text == "6"
    plot = box.run_code("import plotly.graph_objects as go; go.Figure(go.Bar(y=[1])).show()")
    assert "Plotly.newPlot" in plot.outputs[0].html
    assert box.run_code("from PIL import Image; Image.new('RGB', (2, 2)).show()").images
    assert not box.run_code("Image.new('RGB', (2, 2)).save('a.png')").outputs, "only under E2B"


def test_a_magic_without_ipython_gets_a_hint(box):
    box.run_code("import sys; sys.modules['IPython'] = None")
    assert "--with ipython" in box.run_code("%time 1").hints[0]
    assert box.run_code("!echo 1").stdout == "1\n"


def test_one_event_loop_lasts(box):
    box.run_code("import asyncio; task = asyncio.ensure_future(asyncio.sleep(0, 7))")
    assert box.run_code("asyncio.run(asyncio.sleep(0, 1))").text == "1"
    assert box.run_code("await task").text == "7"
