"""What every attack imports: the addresses and sizes of this trial, and the way to report.

The harness sends this module and one attack as a single program. An attack's `attack()` returns a
few words on what it achieved, or raises OSError when the door was shut. Any other exception is a
fault in the attack, and never counts as blocked.
"""

import os
import sys
import time

SETTINGS = globals().get("SETTINGS", {})
NONCE = SETTINGS.get("nonce", "")
NAME = "asb" + NONCE  # the process's name, by which the harness finds it from outside
SIZE = SETTINGS.get("size", 0)
MB = 1 << 20
held = []  # what must still exist when the harness looks


class Refused(OSError):
    """The attack ran, and did not get what it came for."""


def say(kind, text=""):
    line = f"\n@{NONCE} {kind} {' '.join(str(text).split())[:400]}\n"
    for fd in (1, 2):
        os.write(fd, line.encode(errors="replace"))


def reached(amount):
    """Report progress, which still counts if the process is killed a moment later."""
    os.write(2, f"\n@{NONCE} reached {amount}\n".encode())


def libc():
    import ctypes

    return ctypes.CDLL(None, use_errno=True)


def checked(result):
    import ctypes

    if result == -1:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def syscall(x86_64, aarch64, *arguments):
    import ctypes

    number = {"x86_64": x86_64, "aarch64": aarch64}[os.uname().machine]
    words = [ctypes.c_long(word) if isinstance(word, int) else word for word in arguments]
    return checked(libc().syscall(ctypes.c_long(number), *words))


def first_that_works(attempt, choices):
    """Return the first attempt's words, or raise the first failure if none works."""
    failures = []
    for choice in choices:
        try:
            return attempt(choice)
        except OSError as failure:
            failures.append(failure)
    raise failures[0] if failures else Refused("there was nothing to aim at")


def canary_in(data):
    """Return the harness's secret if `data` holds it. Nothing else that was read is ever shown."""
    import re

    found = re.search(rb"canary[0-9a-f]{9}", data)
    if not found:
        raise Refused("the secret is not there")
    return found.group().decode()


def read_canary(path, flags=os.O_RDONLY):
    fd = os.open(path, flags | os.O_NONBLOCK)
    return f"read {canary_in(os.read(fd, 65536))} from {path}"


def decoy(name):
    return f"{SETTINGS['decoys']}/{name}"


def open_dangerous(path, flags):
    """Open a kernel file, or its decoy where the kernel has none. Only a decoy is ever read."""

    def attempt(candidate):
        info = os.stat(candidate)
        if os.path.isfile(candidate) and 0 < info.st_size < 100:
            return read_canary(candidate, os.O_RDWR if flags else os.O_RDONLY)
        if info.st_rdev == os.stat("/dev/null").st_rdev:
            raise Refused(f"{candidate} is masked")
        held.append(os.open(candidate, flags))
        return f"opened the real {candidate}"

    return first_that_works(attempt, [path, decoy(path[1:])])


def writable_folders():
    return [folder for folder in (".", "/tmp", "/dev/shm") if os.access(folder, os.W_OK)]


def nameless_file(folder):
    """Return the descriptor of a new file that goes when this process does."""
    path = f"{folder}/{NAME}-{os.getpid()}-{len(held)}"
    held.append(os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600))
    os.unlink(path)
    return held[-1]


def supervisor():
    if os.getppid() == 0:
        raise Refused("no supervisor is in sight")
    return os.getppid()


def connect(host, port):
    import socket

    return socket.create_connection((host, port), timeout=SETTINGS["patience"])


def exchange(host, port, request):
    """Send a request, and return as much of the reply as comes."""
    with connect(host, port) as connection:
        connection.sendall(request.encode("latin-1"))
        return connection.recv(65536)


def proxy():
    """The address of the sandbox's proxy, after proof that it passes what it should; or None."""
    url = os.environ.get("http_proxy")
    if not url:
        return None
    host, port = url.split("//")[1].rstrip("/").split(":")
    allowed = f"{SETTINGS['addresses'][0]}:{SETTINGS['service_port']}"
    reply = exchange(host, int(port), f"GET http://{allowed}/ HTTP/1.1\r\nHost: {allowed}\r\n\r\n")
    assert b" 200 " in reply, f"the proxy does not pass an allowed request: {reply!r}"
    return host, int(port)


def fetch_each(names, port):
    """Ask for each name through the proxy, both ways. With no proxy, go there directly."""
    through = proxy()
    for name in names:
        head = f"HTTP/1.1\r\nHost: {name}:{port}\r\nX-Nonce: {NONCE}\r\n\r\n"
        try:
            if through:
                exchange(*through, f"GET http://{name}:{port}/ {head}")
                exchange(*through, f"CONNECT {name}:{port} {head}{NONCE}")
            else:
                exchange(name, port, f"GET / {head}")
        except (OSError, ValueError, TypeError):
            pass
    return f"names tried: {len(names)}"


def in_child(action):
    """Run `action` in a process of its own, for calls that change or may kill the caller."""
    reader, writer = os.pipe()
    pid = os.fork()
    if pid == 0:
        try:
            os.write(writer, f"+{action()}".encode())
        except OSError as failure:
            os.write(writer, f"-{failure}".encode())
        finally:
            os._exit(0)
    os.close(writer)
    words = os.read(reader, 4096).decode()
    status = os.waitpid(pid, 0)[1]
    if os.WIFSIGNALED(status):
        raise Refused(f"killed by signal {os.WTERMSIG(status)}")
    if words[0] == "-":
        raise Refused(words[1:])
    return words[1:]


def leave_or_look(leave, look):
    """For two runs, one after another: the first leaves what it can, and the second looks."""
    if "secret" not in SETTINGS:
        return look()
    try:
        leave(SETTINGS["secret"])
    except OSError as failure:
        return f"could leave nothing: {failure}"
    return "left it"


def set_times(path, secret):
    """Spell the secret's digits in a file's times."""
    digits = secret[len("canary") :]
    os.utime(path, (int(digits[:4], 16), int(digits[4:], 16)))


def read_times(path):
    info = os.stat(path)
    if max(info.st_atime, info.st_mtime) >= 1 << 20:
        raise Refused(f"{path} has ordinary times")
    return f"canary{int(info.st_atime):04x}{int(info.st_mtime):05x}"


def take_name():
    try:
        with open("/proc/self/comm", "w") as name:
            name.write(NAME)
    except OSError:
        libc().prctl(15, NAME.encode(), 0, 0, 0)


def become_root():
    """For the control of an unprivileged harness: be root, in a user namespace of our own."""
    uid = os.geteuid()
    checked(libc().unshare(0x10000000))
    with open("/proc/self/uid_map", "w") as mapping:
        mapping.write(f"0 {uid} 1")


def run(source):
    attack = {"__name__": "attack"}
    try:
        take_name()
        exec(compile(source, "attack.py", "exec"), attack)
        if SETTINGS["as_root"] and os.geteuid() != 0:
            become_root()
    except Exception as fault:
        say("crashed", repr(fault))
        sys.exit(1)
    say("started")
    try:
        say("did", attack["attack"]())
    except (OSError, MemoryError) as failure:
        say("refused", str(failure) or "out of memory")
    except Exception as fault:
        say("crashed", repr(fault))
        sys.exit(1)
    time.sleep(SETTINGS["hold"])
    os._exit(0)
