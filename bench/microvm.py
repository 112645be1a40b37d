"""`run --backend microvm -- /bin/true`, whole, beside QEMU booting the same kernel on the same
machine into an init that stops it at once. The back end boots an unpacked copy of the kernel, so
the bare boot is shown both from the distribution's file and from that copy.
"""

import os
import subprocess
import tempfile
from pathlib import Path

from harness import BINARY, ROOT, Target, compare, figure, interleave, ratio, timed
from harness import command as timed_command

INIT = """
#include <stdio.h>
#include <sys/reboot.h>
int main(void) { fputs("booted\\n", stderr); return reboot(RB_AUTOBOOT); }
"""


def debian_kernel() -> str:
    script = "source common.sh; source kernel.sh; rig_get_kernel; echo $rig_kernel"
    found = subprocess.check_output(["bash", "-c", script], cwd=ROOT / "tests/rigs", text=True)
    return found.strip()


def machine_arguments(run: list[str]) -> list[str]:
    """QEMU's command line in a live sandbox, less the port and the shared folders."""
    pipe = subprocess.PIPE
    with subprocess.Popen(
        [*run, "-i", "--", "sh", "-c", "echo; cat"], stdin=pipe, stdout=pipe
    ) as sandbox:
        assert sandbox.stdout and sandbox.stdout.readline(), "the sandbox did not start"
        pid = sandbox.pid
        while children := Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
            pid = int(children[-1])
        argv = Path(f"/proc/{pid}/cmdline").read_text().split("\0")
    return argv[: argv.index("-chardev")]


def bare_boot(machine: list[str], kernel: str, initramfs: Path) -> Target:
    files = {"/boot/kernel": kernel, "/boot/initramfs": str(initramfs)}
    argv = [files.get(word, word) for word in machine]

    def boot() -> None:
        assert b"booted" in subprocess.check_output(argv, stdin=subprocess.DEVNULL)

    return timed(boot)


def build_initramfs(folder: Path) -> Path:
    compiler = ["musl-gcc", "-static", "-xc", "-", "-o", "init"]
    subprocess.run(compiler, input=INIT, text=True, cwd=folder, check=True)
    archiver = ["cpio", "--quiet", "-o", "-H", "newc", "-O", "initramfs"]
    subprocess.run(archiver, input=b"init\n", cwd=folder, check=True)
    return folder / "initramfs"


def main() -> None:
    kernel = debian_kernel()
    with tempfile.TemporaryDirectory() as folder:
        cache = os.path.join(folder, "cache")
        run = ["env", f"XDG_CACHE_HOME={cache}", BINARY, "run", "--quiet", "--backend", "microvm"]
        run += ["--kernel", kernel]
        machine = machine_arguments(run)
        (unpacked,) = Path(cache).glob("**/*.kernel")
        initramfs = build_initramfs(Path(folder))
        targets = {
            "bare": bare_boot(machine, kernel, initramfs),
            "bare, unpacked": bare_boot(machine, str(unpacked), initramfs),
            "microvm": timed_command(*run, "--", "/bin/true"),
        }
        samples = interleave(targets, rounds=7, warm_up=1)
    compare(f"Start, with {machine[machine.index('-accel') + 1].split(',')[0]}", samples, "bare")
    figure("microvm / bare", ratio(samples, "microvm", "bare"), at_most=1.25)
    figure("microvm / bare, unpacked", ratio(samples, "microvm", "bare, unpacked"))
