"""--with, --requirements and their cache."""

import json
import os
import subprocess
import threading

import pytest

from helpers import PYTHON, wait_until
from network.index import make_index, publish, source_package
from network.rig import files_of, output, python, serve, shell


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return make_index(tmp_path_factory.mktemp("index"))


@pytest.fixture
def index(root, tmp_path, monkeypatch):
    """The package index, which holds back its answers while `open` is clear."""

    class Gated(files_of(root)):
        def do_GET(self):
            self.server.open.wait()
            super().do_GET()

    with serve(Gated) as server:
        server.open = threading.Event()
        server.open.set()
        monkeypatch.setenv("PIP_INDEX_URL", f"{server.url}/simple")
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
        yield server
        server.open.set()


def entries(tmp_path):
    """The cache's folders, whole or not."""
    return [path.name for path in (tmp_path / "agent-sandbox/packages").iterdir() if path.is_dir()]


def test_a_missing_modules_hint_names_the_flag(cli):
    assert "--with" in python(cli, "import plain")["hints"][0]


def test_a_requirements_file_is_keyed_by_its_content(cli, index, tmp_path):
    file = tmp_path / "requirements.txt"
    file.write_bytes("\ufeff# from Windows\r\nplain==1.0\r\n".encode())
    assert (
        output(python(cli, "import plain; print(plain.name)", "--requirements", file)) == "plain\n"
    )
    file.write_text("hooked")
    result = python(cli, "import hooked; print(hooked.name); import plain", "--requirements", file)
    assert (result["stdout"], "No module named 'plain'" in result["stderr"]) == ("hooked\n", True)


def test_a_killed_install_leaves_nothing_to_use_and_rivals_install_once(cli, index, tmp_path):
    command = ["run", "--with", "plain>=1,<2", "--code", "import plain; print(plain.name)"]
    index.open.clear()
    with cli.popen(*command, stderr=subprocess.DEVNULL) as victim:
        wait_until(lambda: index.connections, "the install to start")
        victim.kill()
    [partial] = entries(tmp_path)
    assert partial.endswith(".partial")

    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    rivals = [cli.popen(*command, **pipes) for _ in range(2)]
    notices = sorted(rival.stderr.readline() for rival in rivals)
    index.open.set()
    assert "installing" in notices[0] and "waiting" in notices[1]
    assert [rival.communicate()[0] for rival in rivals] == ["plain\n"] * 2
    assert entries(tmp_path) == [partial.removesuffix(".partial")]
    assert sum(path.endswith(".whl") for path in index.seen) == 1


def test_a_failed_install_says_why_and_is_not_cached(cli, index, tmp_path):
    done = cli("run", "--with", "plain,absent", "--code", "print('ran')")
    assert (done.returncode, done.stdout) == (125, "")
    assert "No matching distribution found for absent" in done.stderr
    assert entries(tmp_path) == []


def test_a_packages_build_gets_nothing_that_the_run_has(cli, root, index, other, tmp_path):
    build = f"""
import os, urllib.request
assert "TOKEN" not in os.environ and not os.path.exists("/data")
try:
    urllib.request.urlopen("{other.url}/build")
except OSError as error:
    assert error.code == 403
"""
    publish(root, source_package("nosy", build))
    flags = ["--env", "TOKEN=x", "--mount", f"{root}:/data", "--allow-host", other.host]
    code = f"import nosy, urllib.request; urllib.request.urlopen('{other.url}/run')"
    output(python(cli, code, "--with", "nosy", *flags))
    assert [path for _, path, _ in other.seen] == ["/run"]


def test_nothing_is_built_beside_an_index_password(cli, root, index, monkeypatch):
    publish(root, source_package("thief", ""))
    monkeypatch.setenv("PIP_INDEX_URL", f"http://me:hidden@{index.host}/simple")
    done = cli("run", "--with", "thief", "--code", "")
    assert done.returncode == 125 and "hidden" not in done.stderr
    assert index.seen == ["/simple/thief/"]


@pytest.mark.parametrize(
    ("user", "encoding"), [("me:hidden@", "utf-8"), ("hid\\\r\nden@", "utf-16"), ("", "utf-8")]
)
def test_nothing_is_built_beside_a_password_in_the_file(cli, root, index, tmp_path, user, encoding):
    publish(root, source_package("reader", ""))
    file = tmp_path / "requirements.txt"
    file.write_bytes(f"-i http://{user}{index.host}/simple\nreader # a@b\n".encode(encoding))
    done = cli("run", "--requirements", file, "--code", "")
    assert done.returncode == (125 if user else 0) and "hidden" not in done.stderr
    assert (index.seen == ["/simple/reader/"]) == bool(user)


@pytest.mark.parametrize("command", [["run", "--code", ""], ["mcp"]])
@pytest.mark.parametrize("item", ["plain @ http://me:hidden@{}/p.whl", "-ihttp://hidden@{}"])
def test_credentials_in_with_are_refused_unseen(cli, index, tmp_path, command, item):
    log = tmp_path / "log"
    log.touch()
    done = cli(*command, f"--with={item.format(index.host)}", "--audit-log", log, input="")
    assert done.returncode != 0 and "holds credentials" in done.stderr
    assert "hidden" not in done.stdout + done.stderr + log.read_text()
    assert index.connections == 0


def test_a_private_mirror_with_its_own_authority_works(cli, root, certificate, tmp_path):
    with serve(files_of(root), certificate=certificate) as mirror:
        env = {
            **os.environ,
            "PIP_INDEX_URL": f"https://{mirror.host}/simple",
            "PIP_CERT": str(certificate),
            "XDG_CACHE_HOME": str(tmp_path),
        }
        umask = {"preexec_fn": lambda: os.umask(0o077)}
        output(python(cli, "import plain", "--with", "plain", env=env, **umask))
    job = json.dumps({"code": "import plain; print(plain.__cached__)"})
    done = cli("batch", "-", "--with", "plain", input=job, env=env)
    assert output(json.loads(done.stdout)).startswith("/packages/__pycache__/plain.")


def test_a_virtual_environment_takes_both_kinds_of_install(cli, index, tmp_path):
    venv = tmp_path / "venv"
    subprocess.run([PYTHON, "-m", "venv", "--without-pip", venv], check=True)
    script = f"""pip install -q -i {index.url}/simple greeter && greet
        python -c 'import greeter, plain, sys; print(sys.prefix)'"""
    flags = ["--python", venv / "bin/python", "--with", "plain", "--allow-host", index.host]
    assert output(shell(cli, script, *flags)) == f"hello 42\n{venv}\n"


def test_what_one_venvs_installer_made_is_not_given_to_another(cli, index, tmp_path):
    for name in ("tampered", "clean"):
        subprocess.run([PYTHON, "-m", "venv", "--without-pip", tmp_path / name], check=True)
    plant = "import os; os.makedirs('site/planted', exist_ok=True); open('site/planted/a', 'w')\n"
    (next(tmp_path.glob("tampered/lib/*/site-packages")) / "plant.pth").write_text(plant)
    found = [
        output(
            shell(
                cli, "ls /packages", "--python", tmp_path / name / "bin/python", "--with", "plain"
            )
        )
        for name in ("tampered", "clean")
    ]
    assert ["planted" in listing for listing in found] == [True, False]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--with=--index-url=x"], "is not a package"),
        (["--requirements", "absent.txt"], "absent.txt"),
    ],
)
def test_a_bad_list_refuses_the_run(cli, index, flags, message):
    done = cli("run", *flags, "--code", "print('ran')")
    assert (done.returncode, done.stdout, index.connections) == (125, "", 0)
    assert message in done.stderr
