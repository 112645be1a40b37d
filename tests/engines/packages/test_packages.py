"""Each way to install works outside the checkout. They build the project, so they live here."""

import os
import subprocess
import tarfile
import zipfile
from pathlib import Path

import pytest

import doc_examples
from helpers import PYTHON, ROOT, needs_root

pytestmark = pytest.mark.timeout(1200)
# Nothing of the checkout or of its build may be found by accident.
CLEAN = {
    "PATH": "/usr/bin:/bin:/usr/sbin:/sbin",
    "LANG": "C.UTF-8",
    "HOME": os.environ.get("HOME", "/"),
}


def run(*argv, **options):
    done = subprocess.run(argv, **{"env": CLEAN, "capture_output": True, "text": True, **options})
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def dist(kind, folder):
    return Path(run(ROOT / "packaging/dist", "--out", folder, kind).strip())


def readme_example():
    readme = doc_examples.blocks(ROOT / "README.md")
    return next(block for block in readme if block.language == "python")


def check_venv(venv, folder):
    env = {**CLEAN, "PATH": f"{venv}/bin:{CLEAN['PATH']}", "EXAMPLE_PYTHON": f"{venv}/bin/python"}
    reader = doc_examples.Reader(folder, env)
    assert reader.succeed("command -v agent-sandbox") == f"{venv}/bin/agent-sandbox\n"
    assert str(venv) in reader.succeed("python -c 'import agent_sandbox as a; print(a.__file__)'")
    reader.follow(readme_example())
    assert reader.succeed("agent-sandbox run --quiet --code 'print(2 + 2)'") == "4\n"
    reader.close()


@pytest.fixture
def venv(tmp_path):
    """With the system's packages, which stand in for the index that would supply meson-python."""
    run(PYTHON, "-m", "venv", "--system-site-packages", "--without-pip", tmp_path / "venv")
    return tmp_path / "venv"


def pip_install(venv, source):
    run(venv / "bin/python", "-m", "pip", "install", "--no-index", "--no-build-isolation", source)


def test_the_wheel_installs(tmp_path):
    wheel = dist("wheel", tmp_path)
    assert wheel.name.startswith("agent_sandbox_native-") and "-py3-none-linux_" in wheel.name
    packed = {Path(name).name for name in zipfile.ZipFile(wheel).namelist()}
    assert packed >= {path.name for path in ROOT.glob("python/agent_sandbox/*.*")}

    run(PYTHON, "-m", "venv", "--without-pip", tmp_path / "venv")
    python = tmp_path / "venv/bin/python"
    run(PYTHON, "-m", "pip", "--python", python, "install", "--no-index", wheel)
    check_venv(tmp_path / "venv", tmp_path)
    library = next(tmp_path.glob("venv/lib/*/site-packages/agent_sandbox/libagent*.so"))
    assert run("ldd", library).count(f"=> {library.parent}/") == 2


def test_pip_installs_from_git(venv, tmp_path):
    pip_install(venv, f"git+file://{ROOT}")
    check_venv(venv, tmp_path)


def test_the_sdist_holds_all_that_the_git_installation_builds_from(tmp_path):
    with tarfile.open(dist("sdist", tmp_path)) as sdist:
        packed = {name.partition("/")[2] for name in sdist.getnames()}
    committed = run("git", "-C", ROOT, "ls-tree", "-rz", "--name-only", "HEAD").split("\0")[:-1]
    assert packed >= {*committed, "PKG-INFO"}


# dpkg really installs it, but into overlays that only this mount namespace sees.
INSTALL_DEB = """
mount -t tmpfs tmpfs layers
for folder in usr etc var; do
    mkdir layers/$folder layers/$folder.work
    mount -t overlay overlay /$folder \
        -o "lowerdir=/$folder,upperdir=$PWD/layers/$folder,workdir=$PWD/layers/$folder.work"
done
mkdir -p /etc/apparmor.d/abi && touch /etc/apparmor.d/abi/4.0
dpkg --no-triggers --install "$1" && ldconfig
test "$(agent-sandbox run --quiet --code 'print(2 + 2)')" = 4
python3 example.py
cc example.c $(pkg-config --cflags --libs agent-sandbox) && ./a.out
libs=$(pkg-config --static --libs agent-sandbox)
cc example.c -Wl,--whole-archive -l:libagent-sandbox.a -Wl,--no-whole-archive \\
    ${libs/-lagent-sandbox/}
./a.out
grep -q userns /etc/apparmor.d/agent-sandbox
ls /usr/libexec/agent-sandbox/guest-* /usr/share/bash-completion/completions/agent-sandbox
dpkg --listfiles agent-sandbox | grep -q man1/agent-sandbox.1.gz
dpkg --no-triggers --purge agent-sandbox
test ! -L /etc/apparmor.d/agent-sandbox -a ! -e /usr/lib/python3/dist-packages/agent_sandbox
"""


@needs_root
def test_the_deb_installs(tmp_path):
    if not Path("/usr/bin/dpkg-deb").exists():
        pytest.skip("dpkg is not installed")
    (tmp_path / "layers").mkdir()
    (tmp_path / "example.py").write_text(readme_example().text)
    (tmp_path / "example.c").write_text(
        "#include <agent_sandbox/interpreter.h>\nint main(void) { return !asb_version(); }\n"
    )
    deb = dist("deb", tmp_path)
    run("unshare", "--mount", "bash", "-exc", INSTALL_DEB, "bash", deb, cwd=tmp_path)
