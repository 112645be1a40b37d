"""Running a small shell script on an engine, with us and without."""

import json

from engines.docker.support import call
from helpers import BINARY, Command

FLAGS = ["--image", "busybox", "--timeout", "600", "--cpu-time", "600"]


class Engine:
    """An engine's client and agent-sandbox, both run by `prefix`."""

    def __init__(self, name, root, *prefix):
        self.name, self.prefix = name, prefix
        done = Command(*prefix, name)("import", "-", "busybox", input=root, text=False)
        assert done.returncode == 0, done.stderr

    def sh(self, script, *flags):
        line = ["run", "--json", "--backend", self.name, *FLAGS, *flags, "--", "sh", "-c", script]
        return Command(*self.prefix, BINARY)(*line)

    def result(self, script, *flags):
        """The result, with what was said beside it as "notices"."""
        done = self.sh(script, *flags)
        assert done.stdout, done.stderr
        return json.loads(done.stdout) | {"notices": done.stderr}

    def plainly(self, script, *flags):
        """The output of a container that the engine runs without us."""
        line = [self.name, "run", "--rm", "--network=none", *flags, "busybox", "sh", "-c", script]
        return call(*self.prefix, *line)
