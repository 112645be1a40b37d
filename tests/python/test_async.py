"""The asyncio twins."""

import asyncio

import pytest

from agent_sandbox import AsyncSandbox, SandboxWarning, UsageError

pytestmark = pytest.mark.usefixtures("no_leaks")


async def cancel_once_started(work, sleeper):
    task = asyncio.ensure_future(work)
    await asyncio.to_thread(sleeper.await_start)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task


def test_run_streams_to_a_coroutine_and_raises_as_its_twin_does():
    async def main():
        seen = asyncio.Queue()
        result = await AsyncSandbox().run(argv=["echo", "hi"], on_stdout=seen.put)
        assert result.stdout == seen.get_nowait() == "hi\n"
        with pytest.raises(UsageError):
            await AsyncSandbox().run()

    asyncio.run(main())


def test_cancelling_a_run_ends_its_sandbox(sleeper):
    async def main():
        await cancel_once_started(AsyncSandbox(timeout=3600).run(argv=sleeper.argv), sleeper)
        assert not sleeper.running()

    asyncio.run(main())


def test_cancelling_a_command_or_a_cell_keeps_the_open_sandbox(sleeper):
    async def main():
        async with AsyncSandbox(timeout=3600, grace=60).open() as box:
            await cancel_once_started(box.exec(sleeper.argv), sleeper)
            assert not sleeper.running()
            await cancel_once_started(box.run_code(f"kept = 1\n!{sleeper.line}"), sleeper)
            assert (await box.run_code("kept")).text == "1"

    asyncio.run(main())


def test_files_and_background_commands():
    async def main():
        box = await AsyncSandbox().open()
        await box.write("a", "b")
        assert (await box.list(), await box.read("a")) == (["a"], b"b")
        seen = asyncio.Queue()
        process = await box.exec("cat", background=True, on_stdout=seen.put)
        await process.write("echo")
        assert await seen.get() == "echo"
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(process.wait(), 0.01)
        process.close_stdin()
        assert (await process.wait()).ok
        await box.close()
        assert not box.alive

    asyncio.run(main())


def test_run_many_takes_an_asynchronous_iterable_and_can_be_cancelled(sleeper):
    async def jobs():
        for n in range(8):
            yield f"print({n})"

    async def outputs(results):
        return "".join([result.stdout async for result in results])

    async def main():
        sandbox = AsyncSandbox(timeout=3600)
        assert (await outputs(sandbox.run_many(jobs()))).split() == list("01234567")
        await cancel_once_started(outputs(sandbox.run_many([{"argv": sleeper.argv}])), sleeper)
        assert not sleeper.running()

    asyncio.run(main())


def test_cancelling_open_ends_a_slow_pull(sleeper, tmp_path, monkeypatch):
    limits = '"MemoryLimit": true, "SwapLimit": true, "PidsLimit": true, "CpuCfsQuota": true'
    info = f'{{"OSType": "linux", "SecurityOptions": ["name=seccomp"], {limits}}}'
    engine = f"case $1 in info) echo '{info}';; pull) exec {sleeper.line};; *) exit 1;; esac"
    (tmp_path / "docker").write_text(f"#!/bin/sh\n{engine}\n")
    (tmp_path / "docker").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:/usr/bin:/bin")

    async def main():
        await cancel_once_started(AsyncSandbox(backend="docker", image="slow").open(), sleeper)
        assert not sleeper.running()

    with pytest.warns(SandboxWarning, match="pulling"):
        asyncio.run(main())
