"""What each back end cannot do by its nature. Everything not listed here must pass on it."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Expect:
    # Takes seconds to start, so only the tests marked `core` run unless ASB_CONFORMANCE=full.
    slow: bool = False
    # How many times longer than usual its programs may take.
    slowdown: float = 1
    # A feature that tests name in `needs`, or a test's or an ordinary program's name: the reason.
    lacks: dict[str, str] = field(default_factory=dict)


NO_WALLS = "the unsafe control applies no limit but the deadline and the output cap"
NO_VIEW = "without a mount namespace the program sees the host's own file tree"
IMAGE = "the test image has no compiler, node or scientific packages"
REMOTE = "the Pod runs on a node that does not have the caller's files"

EXPECT = {
    "native": Expect(),
    "subprocess": Expect(
        lacks=dict.fromkeys(
            [
                "memory",
                "pids",
                "nofile",
                "fsize",
                "workspace",
                "cpus",
                "walls",
                "own_root",
                "mounts",
                "ordinary",
            ],
            NO_WALLS,
        )
    ),
    "docker": Expect(lacks={"host_tools": IMAGE}),
    "podman": Expect(slow=True, lacks={"host_tools": IMAGE}),
    "gvisor": Expect(
        slowdown=2,
        lacks={"host_tools": IMAGE, "host_sees_processes": "they run under another kernel"},
    ),
    "microvm": Expect(
        slow=True, slowdown=10, lacks={"host_sees_processes": "they run under another kernel"}
    ),
    "landlock": Expect(
        lacks={
            "own_root": NO_VIEW,
            "mounts": NO_VIEW,
        }
    ),
    "kubernetes": Expect(
        slow=True,
        lacks={
            "mounts": REMOTE,
            "host_tools": IMAGE,
            "http_server_on_localhost": "the filter that blocks egress cannot tell loopback apart",
        },
    ),
}
