"""Has the power cut while the package's workspaces write. after_power_cut.py checks what is left at the next boot.

What each workspace has synced is noted outside the machine, where a cut cannot take it.
"""

import shlex
import shutil
import threading
import time
from pathlib import Path

from harness import wait_for
from machine import Client
from package import DATA, install, shell

WORKSPACES = 3
UNSYNCED = Path("/var/lib/unsynced")
UNSYNCED_CONTENT = b"never synced"
UPLOAD_CONTENT = bytes(range(256)) * 400

# File N holds its name 20,000 times. Beside the synced files, one is rewritten without a sync.
WRITER = """
import os
folder = os.open(".", os.O_RDONLY)
for number in range(1000):
    with open("unsynced", "wb") as file:
        file.write(bytes(200_000))
    with open(f"{number}.synced", "w") as file:
        file.write(file.name * 20_000)
        file.flush()
        os.fsync(file.fileno())
    os.fsync(folder)
    print(number + 1, flush=True)
"""


def follow_writer(sandbox, synced, notes):
    output = ""
    for name, event in sandbox.stream("/commands", {"command": f"python3 -c {shlex.quote(WRITER)}",
                                                    "timeout_s": 600}).events():
        assert name in ("started", "stdout"), event
        output += event.get("data", "")
        synced[sandbox.id] = output.count("\n")
        notes.write(f"synced {sandbox.id} {synced[sandbox.id]}\n".encode())


def main():
    shutil.rmtree(DATA, ignore_errors=True)
    install()
    # After this sync of the package and its config, only sandfleet and the writers sync anything.
    shell("systemctl enable sandfleet && sync && systemctl start sandfleet")
    service = Client(DATA)
    # With 0, a newly written file would wake the kernel's flusher at once.
    Path("/proc/sys/vm/dirty_writeback_centisecs").write_text("360000")
    sandboxes = [service.new_workspace() for _ in range(WORKSPACES)]
    resting = service.new_workspace()  # No writer's fsync flushes this one's files by the way.

    synced = {sandbox.id: 0 for sandbox in sandboxes}
    with open("/dev/ttyS2", "wb", buffering=0) as notes:
        for sandbox in sandboxes:
            threading.Thread(target=follow_writer, args=(sandbox, synced, notes), daemon=True).start()
        wait_for(lambda: min(synced.values()) >= 10, "the writers to get going", 120)
        sandboxes[0].write("upload", UPLOAD_CONTENT)
        resting.output("echo flushed | sudo tee /opt/plain && sync")
        assert max(synced.values()) < 1000, "a writer has finished"
        notes.write(f"uploaded {sandboxes[0].id}\nflushed {resting.id}\ntime {time.time()}\n".encode())
        UNSYNCED.write_bytes(UNSYNCED_CONTENT)  # Last, as the kernel also writes files back when memory runs short.
        notes.write(b"cut the power\n")
        time.sleep(60)


if __name__ == "__main__":
    main()
