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
NO_LOOPBACK = "it has no network, not even loopback"
HOSTS_TMP = "/tmp is the host's; programs get $TMPDIR"
OWNERS = "a mount keeps its owner, and what is written belongs to the sandbox's user"
BLIND_FILTER = "the filter that blocks egress cannot tell loopback apart"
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
    "docker": Expect(lacks={"host_tools": IMAGE, "rw_mounts": OWNERS}),
    "podman": Expect(slow=True, lacks={"host_tools": IMAGE, "rw_mounts": OWNERS}),
    "gvisor": Expect(
        slowdown=2,
        lacks={
            "host_sees_processes": "they run under another kernel",
            "rw_mounts": OWNERS,
            "pty_child_sees_terminal": "runsc 20221219 cannot open /dev/tty",
            "test_ctrl_z_and_ctrl_c_reach_the_job_and_not_the_sandbox": (
                "the terminals of runsc 20221219 send no signals"
            ),
        },
    ),
    "microvm": Expect(
        slow=True, slowdown=10, lacks={"host_sees_processes": "they run under another kernel"}
    ),
    "landlock": Expect(
        lacks={
            "own_root": NO_VIEW,
            "mounts": NO_VIEW,
            "http_server_on_localhost": NO_LOOPBACK,
            "own_hostname_resolves": NO_LOOPBACK,
            "node_os_information": NO_LOOPBACK,
            "process_pool_squares": "/dev/shm is the host's",
            "tempfile_move_and_link": HOSTS_TMP,
            "unix_socket_in_tmp": HOSTS_TMP,
            "user_and_group_names": "root's sandbox has a user id with no account",
        }
    ),
    "kubernetes": Expect(
        slow=True,
        lacks={
            "mounts": REMOTE,
            "noexec_tmp": "a Pod's volume cannot be noexec",
            "test_the_profile_sets_the_user_and_the_working_directory": "each Pod gets a user id",
            "host_tools": IMAGE,
            "http_server_on_localhost": BLIND_FILTER,
            "own_hostname_resolves": BLIND_FILTER,
        },
    ),
}
