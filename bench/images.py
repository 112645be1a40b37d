"""A start from a stored image, beside one on the host's folders and `docker run`. Needs root."""

import os
import subprocess
import sys
import tempfile

from harness import BINARY, ROOT, command, compare, figure, interleave, ratio

HOST = "run, on the host's folders"
IMAGE = "run --image, from the store"
DOCKER = "docker run --rm, the same image"


def measure(folder: str) -> None:
    os.environ["XDG_DATA_HOME"] = folder
    name, archive = os.environ["ASB_TEST_IMAGE"], f"{folder}/image.tar"
    subprocess.run(["docker", "save", "--output", archive, name], check=True)
    subprocess.run([BINARY, "image", "pull", "--quiet", f"docker-archive:{archive}"], check=True)
    run = [BINARY, "run", "--quiet"]
    targets = {
        HOST: command(*run, "--", "/bin/true"),
        IMAGE: command(*run, "--image", f"docker-archive:{archive}", "--", "/bin/true"),
        DOCKER: command("docker", "run", "--rm", name, "/bin/true"),
    }
    samples = interleave(targets, rounds=30)
    compare("/bin/true under `hardened`", samples, HOST)
    figure("An image over the host's folders", ratio(samples, IMAGE, HOST), "times", at_most=1.5)
    figure("`docker run` over an image", ratio(samples, DOCKER, IMAGE), "times", at_least=10)


def main() -> None:
    if "ASB_TEST_IMAGE" in os.environ:
        with tempfile.TemporaryDirectory() as folder:
            measure(folder)
    elif os.geteuid() == 0:
        subprocess.run([ROOT / "tests/rigs/with-docker", sys.executable, __file__], check=True)
    else:
        print("\nSkipped: the rig needs root.")


if __name__ == "__main__":
    main()
