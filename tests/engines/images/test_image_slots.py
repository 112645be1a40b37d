"""An image as the root of a slot."""

import re
import subprocess
import sysconfig
from pathlib import Path

from batch.feeding import run_jobs
from helpers import PYTHON
from oci import busybox, file, folder


def small_python():
    """The host's interpreter, its libraries, and the one package that it cannot start without."""
    program = Path(PYTHON).resolve()
    needed = re.findall(r"/\S+", subprocess.check_output(["ldd", program], text=True))
    library = Path(sysconfig.get_path("stdlib"))
    paths = [*map(Path, needed), library / "os.py", *library.glob("encodings/*.py")]
    files = [file(str(path)[1:], path.read_bytes(), 0o755) for path in paths]
    return [
        file("usr/bin/python3", program.read_bytes(), 0o755),
        folder(f"{library}/lib-dynload"[1:]),
        *files,
    ]


def test_jobs_on_an_image_start_warm_in_a_slot(owner, layout):
    image = layout.add("t", busybox(), small_python(), [file("v", "1")])
    code = "import os\nprint(open('/v').read(), os.listdir('/tmp'))\nopen('/tmp/left', 'w')"
    results = run_jobs(owner, [{"code": code}] * 3, "--jobs", 1, "--image", image)
    assert [(r["stdout"], "warm" in r, "reused" in r) for r in results] == [
        ("1 []\n", True, reused) for reused in (False, True, True)
    ]


def test_no_job_finds_anothers_change_to_the_images_working_directory(owner, layout):
    image = layout.add("t", busybox(), [folder("testbed"), file("testbed/a", "old\n")])
    jobs = [{"argv": ["sh", "-c", "cat a; echo new > a"]}] * 3
    results = run_jobs(owner, jobs, "--jobs", 1, "--image", image, "--workdir", "/testbed")
    assert [result["stdout"] for result in results] == ["old\n"] * 3
