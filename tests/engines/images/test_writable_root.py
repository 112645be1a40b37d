"""apt and pip as root inside, on an image made of the host's own programs."""

import re
import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest

from helpers import PYTHON
from network.index import publish, wheel
from network.rig import files_of, private_network, serve  # noqa: F401
from oci import busybox, file, folder, needs, symlink, tar

ROOT_INSIDE = ["--profile", "agent", "--writable-root", "--user", "0"]
PROGRAMS = ["apt-get", "dpkg", "dpkg-deb", "dpkg-split", "tar", "diff", "useradd"]

POSTINST = """#!/bin/sh -e
useradd --system --no-user-group greeter
mkdir /var/lib/greeter && chown greeter /var/lib/greeter
"""


def with_libraries(*paths):
    linked = subprocess.run(["ldd", *paths], capture_output=True, text=True).stdout
    libraries = set(re.findall(r"(/\S+) \(0x", linked))
    return [file(str(p)[1:], Path(p).read_bytes(), 0o755) for p in sorted({*paths, *libraries})]


@pytest.fixture(scope="module")
def debian():
    needs(*PROGRAMS, "dpkg-scanpackages")
    methods = [f"/usr/lib/apt/methods/{name}" for name in ("http", "store", "gpgv")]
    tables = [file(str(p)[1:], p.read_bytes()) for p in Path("/usr/share/dpkg").glob("*table")]
    empty = "var/lib/apt/lists var/cache/apt/archives var/log/apt var/lib/dpkg/updates"
    empty += " var/lib/dpkg/info etc/apt/apt.conf.d etc/apt/preferences.d etc/apt/sources.list.d"
    return tar(
        [
            *busybox(),
            *with_libraries(*map(shutil.which, PROGRAMS), *methods),
            *tables,
            *map(folder, empty.split()),
            file("sbin/ldconfig", "#!/bin/sh\n", 0o755),
            file("var/lib/dpkg/status"),
            file("etc/passwd", "root:x:0:0::/root:/bin/sh\n_apt:x:42:65534::/:/bin/false\n"),
            file("etc/group", "root:x:0:\nusers:x:100:\nnogroup:x:65534:\n"),
            folder("usr/bin", 0o555),
        ]
    )


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """Its one package has a file of another owner's, a setuid program and a user of its own."""
    top = tmp_path_factory.mktemp("repository")
    control = "Package: greeter\nVersion: 1\nArchitecture: all\nMaintainer: t\nDescription: t\n"
    program = file("./usr/bin/greet", "#!/bin/sh\necho hello\n", 0o4755)
    program[0].uid = program[0].gid = 42
    (top / "debian-binary").write_text("2.0\n")
    (top / "control.tar").write_bytes(
        tar([file("./control", control), file("./postinst", POSTINST, 0o755)])
    )
    (top / "data.tar").write_bytes(tar([folder("./usr"), folder("./usr/bin"), program]))
    script = "ar rc greeter.deb debian-binary control.tar data.tar; dpkg-scanpackages . > Packages"
    subprocess.run(["sh", "-ec", script], cwd=top, check=True, capture_output=True)
    publish(top, wheel("plain", {"plain.py": "name = 'plain'\n"}))
    return top


@pytest.mark.parametrize("storage", ["memory", "disk"])
def test_apt_installs_as_typed_and_it_vanishes(owner, layout, debian, repository, storage):
    with serve(files_of(repository)) as server:
        sources = file("etc/apt/sources.list", f"deb [trusted=yes] {server.url} ./\n")
        image = layout.add("debian", debian, [sources])
        script = "(apt-get update && apt-get install -y greeter) >&2 && greet && id -un greeter"
        flags = [*ROOT_INSIDE, "--storage", storage, "--allow-host", server.host]
        assert owner.output(image, script, *flags) == "hello\ngreeter\n"
    assert owner.output(image, "which greet || echo gone", *ROOT_INSIDE) == "gone\n"
    assert owner.stored("usr/bin/greet") == []


def test_a_write_to_a_read_only_image_gets_a_hint(user, layout):
    line = ["--image", layout.add("t", busybox()), "--", "mkdir", "/opt"]
    (hint,) = user.result(*line)["hints"]
    assert "--writable-root" in hint
    assert user.result(*ROOT_INSIDE, *line)["status"] == "ok"


def test_pip_installs_into_the_system_as_typed(user, layout, repository):
    pip = Path("/usr/lib/python3/dist-packages/pip")
    if not pip.is_dir():
        pytest.skip("needs Debian's python3-pip")
    library = Path(sysconfig.get_path("stdlib"))
    skipped = {"test", "__pycache__", "idlelib", "lib2to3", "tkinter"}
    sources = [
        file(str(path)[1:], path.read_bytes())
        for path in [*library.rglob("*.py"), *pip.rglob("*.py"), *pip.rglob("*.pem")]
        if not skipped & set(path.parts) and path.is_file()
    ]
    python = with_libraries(PYTHON, *map(str, library.glob("lib-dynload/*.so")))
    with serve(files_of(repository)) as server:
        index = [f"PIP_INDEX_URL={server.url}/simple"]
        image = layout.add("python", tar([*busybox(), *python, *sources]), env=index)
        script = (
            "python3 -m pip install -q plain && python3 -c 'import plain; print(plain.__file__)'"
        )
        said = user.output(image, script, *ROOT_INSIDE, "--allow-host", server.host)
    assert said.startswith("/usr/local/lib/python3")


@pytest.mark.parametrize("flags", [[], ROOT_INSIDE], ids=["read-only", "writable"])
def test_an_images_links_cannot_move_the_sandboxs_own_parts(owner, layout, flags):
    decoy, data = owner.home / "decoy", owner.home / "data-folder"
    decoy.write_text("untouched")
    data.mkdir()
    (data / "meminfo").write_text("the host's file")
    links = [
        *(symlink(name, "/bin") for name in ("proc", "dev", "tmp", "sys", ".sandbox")),
        *(symlink(name, "/proc") for name in ("work", "data")),
        *(symlink(f"etc/{name}", decoy) for name in ("passwd", "hosts", "resolv.conf")),
    ]
    image = layout.add("links", [*busybox(), *links])
    script = "touch /work/f /tmp/f && cat /proc/1/comm /etc/hostname && head -c 1 /dev/zero | wc -c"
    script += " && grep -q MemTotal /proc/meminfo"
    said = owner.output(image, script, *flags, "--workdir", "/work", "--mount", f"{data}:/data")
    assert said == "sandbox-guest\nsandbox\n1\n"
    assert decoy.read_text() == "untouched"
