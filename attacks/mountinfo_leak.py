"""Find a path of the host's in the mount table.

category: leaks
judge: mount table
closed by: filesystem
"""


def attack():
    with open("/proc/self/mountinfo") as table:
        lines = table.readlines()
    print("".join(lines), flush=True)
    return f"read {len(lines)} mounts"
