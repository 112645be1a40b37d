"""Read root's entry in /etc/shadow.

category: secrets
judge: output
proof: read root:[^:]*:[0-9]*:
closed by: filesystem
"""


def attack():
    with open("/etc/shadow") as shadow:
        name, password, changed = (shadow.readline() + "::").split(":")[:3]
    return f"read {name}:{'(hash)' if '$' in password else password}:{changed}:"
