"""A file whose reads really block in the kernel, served by the smallest possible FUSE server."""

import contextlib
import errno
import os
import stat
import struct
import subprocess
import threading
import time
from collections.abc import Iterator
from pathlib import Path

# From linux/fuse.h.
_GETATTR, _OPEN, _READ, _INIT, _INTERRUPT = 3, 14, 15, 26, 36
_DIRECT_IO = 1
_REQUEST = struct.Struct("<IIQ24x")
_REPLY = struct.Struct("<IiQ")
_FIXED_REPLIES = {
    _INIT: struct.pack("<IIIIHHI", 7, 22, 0, 0, 0, 0, 4096),
    _GETATTR: struct.pack("<16xQ52xII20x", 1, stat.S_IFREG | 0o444, 1),
    _OPEN: struct.pack("<QI4x", 0, _DIRECT_IO),
}


@contextlib.contextmanager
def stallable(path: Path, content: bytes) -> Iterator[threading.Event]:
    """Covers `path` with a file holding `content`. Reads block while the event is clear."""
    flowing = threading.Event()
    flowing.set()
    subprocess.run(["modprobe", "fuse"], check=True)
    device = os.open("/dev/fuse", os.O_RDWR)
    options = f"fd={device},rootmode={stat.S_IFREG:o},user_id=0,group_id=0"
    threading.Thread(target=_serve, args=(device, content, flowing), daemon=True).start()
    mount = ["mount", "--internal-only", "-t", "fuse", "-o", options, "stall", str(path)]
    subprocess.run(mount, pass_fds=[device], check=True)
    try:
        yield flowing
    finally:
        flowing.set()
        subprocess.run(["umount", "--lazy", path], check=True)


def _serve(device: int, content: bytes, flowing: threading.Event) -> None:
    while True:
        try:
            request = os.read(device, 1 << 16)
        except PermissionError:  # not mounted yet
            time.sleep(0.05)
            continue
        except OSError:  # unmounted
            os.close(device)
            return
        _, opcode, unique = _REQUEST.unpack_from(request)
        body = _FIXED_REPLIES.get(opcode)
        if opcode == _READ:
            flowing.wait()
            offset, size = struct.unpack_from("<8xQI", request, _REQUEST.size)
            body = content[offset : offset + size]
        if opcode != _INTERRUPT:
            error, body = (-errno.ENOSYS, b"") if body is None else (0, body)
            with contextlib.suppress(FileNotFoundError):  # the reader is gone
                os.write(device, _REPLY.pack(_REPLY.size + len(body), error, unique) + body)
