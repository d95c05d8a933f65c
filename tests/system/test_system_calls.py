"""The exporter writes no file and opens no connection, as strace sees it."""

import re

import pytest
from harness.exporter import ALL_COLLECTORS, FIXTURES, Exporter
from harness.wait import until

# Of all calls that take a file name or concern sockets, only these may appear.
LOOKING = """execve open openat openat2 access faccessat faccessat2 stat lstat newfstatat statx
    statfs readlink readlinkat getcwd inotify_add_watch"""
SERVING = """socket socketpair bind listen accept accept4 getsockname getpeername getsockopt
    setsockopt recvfrom recvmsg sendto sendmsg shutdown"""


@pytest.mark.parametrize("capture", [None, "docker-v2", "podman-v2", "cri-v2"])
def test_only_reads_and_serves(capture, credentials, tmp_path):
    trace = tmp_path / "trace"
    strace = ["strace", "--daemonize", "-f", "-e", "trace=%file,%network", "-o", trace]
    tree = ["--path.rootfs", FIXTURES / capture / "root"] if capture else []
    with Exporter(*tree, *ALL_COLLECTORS, credentials.web_config(), wrapper=strace) as exporter:
        for _ in range(2):
            assert credentials.curl(exporter.port)[0] == 200
    ended = re.compile(rf"^{exporter.process.pid} +\+\+\+ exited with 0", re.MULTILINE)
    until("the end of the trace", lambda: ended.search(trace.read_text()))

    calls = re.findall(r"^\d+ +(\w+)\((.*)", trace.read_text(), re.MULTILINE)
    assert any(name.startswith("open") and "memory.stat" in rest for name, rest in calls)
    assert {name for name, _ in calls} - {*LOOKING.split(), *SERVING.split()} == set()
    for name, rest in calls:
        if name.startswith("open"):
            assert not re.search(r"O_(WRONLY|RDWR|CREAT|TRUNC|TMPFILE)", rest)
        if name.startswith("send"):
            assert "sa_family" not in rest
    assert [name for name, _ in calls].count("execve") == 1
