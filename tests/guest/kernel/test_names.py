"""Names, depths and paths that the kernel allows and careless readers do not survive."""

import contextlib
import os

import pytest
from harness.cgroups import MIB, MOUNTS, SYSFS, V2

OMITTED = "cgstat_exporter_cgroups_omitted"
MEMORY_USAGE = "container_memory_usage_bytes"
DEFAULT_MAX_DEPTH = 128


@contextlib.contextmanager
def chain(names, mounts=MOUNTS):
    """Nests cgroups below /test, through descriptors because the path may not fit PATH_MAX."""
    with contextlib.ExitStack() as stack:
        for mount in mounts:
            parent = os.open(mount / "test", os.O_RDONLY)
            for name in names:
                stack.callback(os.close, parent)
                os.mkdir(name, dir_fd=parent)
                stack.callback(os.rmdir, name, dir_fd=parent)
                parent = os.open(name, os.O_RDONLY, dir_fd=parent)
            os.close(parent)
        yield ["/".join(["/test", *names[: depth + 1]]) for depth in range(len(names))]


def omitted(scrape):
    return {reason: count for reason, count in scrape.by("reason", OMITTED).items() if count}


def test_any_bytes_give_distinct_labels(exporter, top):
    names = [b"a\xfe", b"a\xff", rb"a\xff", "a\ufffd".encode(), "a\ufffdff".encode()]
    names += [b'a"b', b"a\\", b"a\tb\rc\x01", b"a} 1", b"z-after"]
    for index, name in enumerate(names, 1):
        (top / os.fsdecode(name)).create().limit_memory(index * MIB)
    scrape = exporter.scrape()
    limits = scrape.by("id", "container_spec_memory_limit_bytes")
    labels = {limits[path] // MIB: path for path in scrape.cgroups(top.id)}
    assert sorted(labels) == list(range(1, len(names) + 1))
    for index, name in enumerate(names, 1):
        if name.isascii():
            assert labels[index] == f"/test/{name.decode()}"
    assert scrape.errors() == {}


def test_names_of_4095_bytes(exporter, top):
    with chain(["x" * 4094 + "a", "child"]) as first, chain(["x" * 4094 + "b"]) as second:
        scrape = exporter.scrape()
        assert set(scrape.cgroups(top.id)) == {*first, *second}
        assert scrape.value(MEMORY_USAGE, id=second[0]) == 0
        assert scrape.errors() == {}
    assert exporter.scrape().cgroups(top.id) == {}


def test_paths_beyond_path_max(exporter, start, top):
    with chain(["y" * 250] * 20) as paths:
        for scrape in (exporter.scrape(), start().scrape()):
            assert set(scrape.cgroups(top.id)) == set(paths)
            assert scrape.value("container_cpu_user_seconds_total", id=paths[-1]) == 0
            assert scrape.errors() == {}
    assert exporter.scrape().cgroups(top.id) == {}


def test_a_path_too_long_for_a_label_is_counted(start, top):
    (top / "z-after").create()
    with chain(["y" * 4000] * 20) as paths:
        scrape = start().scrape()
    assert omitted(scrape) == {"path_length": 1}
    assert {paths[0], "/test/z-after"} <= set(scrape.cgroups(top.id)) < {*paths, "/test/z-after"}


def test_a_chain_2000_deep_is_cut_and_counted(start, top):
    (top / "z-after").create()
    running = start()
    running.scrape()
    with chain(["d"] * 2000, [SYSFS if V2 else SYSFS / "pids"]) as paths:
        for scrape in (running.scrape(), start(wrapper=["prlimit", "--nofile=64"]).scrape()):
            assert set(scrape.cgroups(top.id)) == {*paths[: DEFAULT_MAX_DEPTH - 1], "/test/z-after"}
            assert omitted(scrape) == {"depth": 1}
            assert scrape.errors() == {}
        flags = ["--cgroup.max-depth=3000", "--enable_metrics=process"]
        scrape = start(*flags).scrape()
        assert omitted(scrape) == {}
        assert scrape.value("cgstat_exporter_cgroups") == len(paths) + 3
    assert omitted(running.scrape()) == {}


def test_cgroups_beyond_the_cap_are_counted(start, top):
    groups = [(top / f"c{index}").create() for index in range(10)]
    exporter = start("--cgroup.max-count=8")
    scrape = exporter.scrape()
    assert (len(scrape.cgroups()), omitted(scrape)) == (8, {"count": 4})
    for group in groups[:5]:
        group.remove()
    scrape = exporter.scrape()
    assert (len(scrape.cgroups()), omitted(scrape)) == (7, {})


@pytest.mark.modes("v2")
def test_a_child_named_like_a_file(exporter, top):
    top.file("cgroup.subtree_control").write_text("-memory")
    parent = (top / "a").create()
    children = [(parent / name).create().id for name in ("memory.stat", "memory.max")]
    scrape = exporter.scrape()
    assert set(scrape.cgroups(parent.id)) == set(children)
    assert scrape.value("container_memory_rss", id=parent.id) is None
    assert scrape.value("container_cpu_user_seconds_total", id=parent.id) == 0
    assert scrape.errors() == {}


def test_overlapping_roots_give_each_cgroup_once(start, top):
    ((top / "a").create() / "b").create()
    (top / "other").create()
    scrape = start("--cgroup.include=/test/a", "--cgroup.include=/test/a/b").scrape()
    assert set(scrape.cgroups(top.id)) == {"/test/a", "/test/a/b"}
