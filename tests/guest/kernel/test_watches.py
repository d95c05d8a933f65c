"""The exporter shares its user's inotify watches with other programs."""

import pytest
from harness.cgroups import MOUNTS
from harness.faults import no_free_watches
from harness.inotify import Inotify, inotify_limit
from harness.wait import until

USER_WATCHES = 1024
WATCHES = "cgstat_exporter_watches"


@pytest.fixture
def crowd(top):
    """Cgroups that take a third of the user's watches on v2, and somewhat less elsewhere."""
    for index in range(USER_WATCHES // 3 // (len(MOUNTS) + 2)):
        (top / f"c{index}").create()
    with inotify_limit("max_user_watches", USER_WATCHES):
        yield


def test_the_last_watches_are_left_to_others(crowd, start):
    with Inotify() as other:
        other.take(USER_WATCHES - 200)
        exporter = start()
        scrape = exporter.own_metrics()
        assert other.take(20) == 20
    assert scrape.value(WATCHES) > 0
    assert scrape.degraded() == {"watches"}


def test_a_scrape_gives_watches_back_when_others_run_out(crowd, start):
    exporter = start()
    before = exporter.own_metrics()
    with no_free_watches(USER_WATCHES) as other:
        exporter.own_metrics()
        assert other.take(20) == 20
        assert (before.degraded(), exporter.own_metrics().degraded()) == (set(), {"watches"})


@pytest.mark.limits
def test_watches_are_given_back_with_no_scrape_and_taken_again(crowd, start):
    def has_all():
        scrape = exporter.own_metrics()
        return scrape.value(WATCHES) == watches and not scrape.degraded()

    exporter = start()
    watches = exporter.own_metrics().value(WATCHES)
    with no_free_watches(USER_WATCHES) as other:
        until("a watch to be free", lambda: other.take(1))
    until("the watches to be taken again", has_all)
    assert exporter.handles().watches == watches
    until("the log to say so", lambda: exporter.episodes("watches") == ["degraded", "recovered"])


def test_too_few_watches_are_a_degradation_but_none_are_a_choice(start, top):
    for index in range(20):
        (top / f"c{index}").create()
    few, none = start("--max-watches=10"), start("--max-watches=0")
    for _ in range(2):
        assert few.own_metrics().degraded() == {"watches"}
        assert none.own_metrics().degraded() == set()
    [line] = until("a warning", lambda: [it for it in few.log().splitlines() if "degraded" in it])
    assert "degraded (watches): " in line
    assert "--max-watches" in line
    assert none.episodes("watches") == []
