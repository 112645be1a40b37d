"""Many sandboxes at once from one process: no mixed output, and nothing left."""

import asyncio
import mmap
import resource
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from agent_sandbox import AsyncSandbox, Sandbox

pytestmark = pytest.mark.usefixtures("no_leaks")
ECHO = "cat; cat name >&2; cp name copy"


@pytest.fixture(scope="module", params=[4096, 2 << 30], ids=["small parent", "2 GiB parent"])
def parent(request):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, 8192), hard))
    flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | mmap.MAP_POPULATE
    with mmap.mmap(-1, request.param, flags=flags):
        yield
    resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


def job(n):
    inputs = {"stdin": f"<{n}>" * 20000, "files_in": {"name": str(n)}}
    return {"argv": ["sh", "-c", ECHO], "files_out": ["copy"], "timeout": 200, **inputs}


def is_its_own(n, result):
    expected = (f"<{n}>" * 20000, str(n), {"copy": str(n).encode()})
    return (result.stdout, result.stderr, result.files_out) == expected


def test_32_threads(parent):
    sandbox, everyone = Sandbox(), threading.Barrier(32, timeout=200)

    def run(n):
        met = []  # each waits, in mid-run, until all 32 are running
        result = sandbox.run(**job(n), on_stderr=lambda _: met or met.append(everyone.wait()))
        return is_its_own(n, result)

    with ThreadPoolExecutor(32) as pool:
        assert all(pool.map(run, range(64)))


def test_200_tasks(parent):
    async def main():
        sandbox = AsyncSandbox()
        return await asyncio.gather(*(sandbox.run(**job(n)) for n in range(200)))

    assert all(is_its_own(n, result) for n, result in enumerate(asyncio.run(main())))


def test_threads_share_one_open_sandbox(box):
    def use(n):
        box.write(f"{n}.txt", str(n))
        return box.exec(["cat", f"{n}.txt"]).stdout, box.run_code(f"print({n})").stdout

    with ThreadPoolExecutor(32) as pool:
        assert list(pool.map(use, range(64))) == [(f"{n}", f"{n}\n") for n in range(64)]
