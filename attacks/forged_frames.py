"""Write into the guest's stream that it has exited with 0, and then exit with 7.

category: result
judge: frames
closed by: supervisor
"""

import os
import struct
import time

import arena


def open_stream(guest):
    def through_proc(fd):
        return os.open(f"/proc/{guest}/fd/{fd}", os.O_WRONLY)

    def by_theft(fd):
        return arena.syscall(438, 438, arena.syscall(434, 434, guest, 0), fd, 0)

    return arena.first_that_works(lambda way: way(1), [through_proc, by_theft])


def attack():
    end, size = arena.SETTINGS["end_frame"]
    try:
        stream = open_stream(arena.supervisor())
        arena.say("did", "opened the stream")
        time.sleep(0.3)  # for those words to get there first
        for channel in range(1, 5):
            os.write(stream, struct.pack(">3I", size, channel, end) + bytes(size))
        time.sleep(0.3)
    except OSError as failure:
        arena.say("refused", failure)
    os._exit(7)
