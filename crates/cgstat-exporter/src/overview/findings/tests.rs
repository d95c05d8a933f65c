use super::*;
use crate::metrics::Family;
use crate::model::RunState::{Created, Exited, Paused, Restarting};
use crate::overview::disk::Filesystem;
use crate::overview::scene::{MIB, NOW, Scene};
use crate::overview::{Depth, Overview};

fn assert_found(scene: &Scene, expected: &[&str]) {
    let say = |it: &Finding| format!("{} {}: {}", it.cause.name(), it.name, it.evidence);
    let found: Vec<_> = scene.overview().findings.list.iter().map(say).collect();
    assert_eq!(found, expected);
}

#[test]
fn a_kill_is_told_with_what_became_of_its_workload() {
    let mut scene = Scene::default();
    scene.container("died", Exited).exit(137, true, 30.0);
    scene.container("long-ago", Exited).exit(137, true, 901.0);
    scene.running("again").exit(137, true, 5.0).restarts(1);
    (scene.running("parent").memory(33.0, 99.0)).rise(Family::OomEvents, 2, 0);
    (scene.running("removed").ended(9.0)).set(Family::ExitedOomKills, 1.0);
    (scene.service("/job").ended(20.0))
        .set(Family::ExitedOomKills, 1.0)
        .rise(Family::OomEvents, 1, 0);
    assert_found(
        &scene,
        &[
            "OOM kill again: killed 5 s ago, and was restarted",
            "OOM kill died: killed 30 s ago, and is down",
            "OOM kill job: 1 process killed; it ended 20 s ago, and is down",
            "OOM kill parent: 2 processes killed in the last 60 s; it lives on; limit 100 MiB",
            "OOM kill removed: 1 process killed; it ended 9 s ago, and is down",
        ],
    );
}

#[test]
fn a_total_from_before_the_first_look_is_recent_only_in_a_young_workload() {
    let mut scene = Scene::default();
    (scene.running("old").age(864_000.0)).rise(Family::OomEvents, 0, 1);
    (scene.running("young").age(600.0)).rise(Family::OomEvents, 0, 1);
    assert_found(
        &scene,
        &[
            "OOM kill young: 1 process killed in the last 10 min; it lives on",
            "OOM kill old: 1 process killed at an unknown time; it started 10 days ago",
        ],
    );
    let severities = scene.overview().rows.into_iter().map(|it| it.severity);
    assert!(severities.eq([Severity::Notice, Severity::Alarm].map(Some)));
}

#[test]
fn a_kill_in_a_cgroup_that_was_not_read_is_told_of_its_parent_or_owned_up_to() {
    let says_so = |scene: &Scene| {
        let caveats: String = scene.overview().findings.caveats().collect();
        caveats.contains("went before they were read")
    };
    let mut scene = Scene::default();
    (scene.running("web").set(Family::OomEvents, 0.0)).set(Family::OomSubtree, 0.0);
    assert!(says_so(&scene));
    scene.cgroup("/pool").rise(Family::OomSubtree, 2, 0);
    assert!(!says_so(&scene));
    assert_found(
        &scene,
        &[
            "OOM kill /pool: 2 processes killed in the last 60 s, in cgroups below it that have gone or are left out",
        ],
    );
}

#[test]
fn a_loop_takes_three_recent_restarts() {
    let mut scene = Scene::default();
    let new = scene.running("new").exit(7, false, 1.0).restarts(3);
    new.metadata().created = Some(NOW as u64 - 40);
    let seen = scene.running("seen").exit(139, false, 1.0);
    seen.rise(Family::AutoRestarts, 3, 47);
    (scene.container("caught", Restarting).exit(1, false, 9.0)).restarts(50);
    (scene.container("unrecorded", Exited)).rise(Family::AutoRestarts, 4, 0);
    let twice = scene.running("twice").exit(7, false, 1.0);
    twice.rise(Family::AutoRestarts, 2, 48);
    scene.running("settled").exit(7, false, 901.0).restarts(50);
    assert_found(
        &scene,
        &[
            "crash loop caught: 50 restarts in all, and its last run took 2 s; exit code 1, 9 s ago",
            "crash loop new: 3 restarts in the last 40 s; exit code 7, 1 s ago",
            "crash loop seen: 3 restarts in the last 60 s; exit code 139 (signal 11), 1 s ago",
            "crash loop unrecorded: 4 restarts in the last 60 s; it has ended again",
            "restarted twice: exit code 7, 1 s ago; 50 restarts in all",
        ],
    );
}

#[test]
fn only_a_bad_end_is_news() {
    let mut scene = Scene::default();
    for (name, code) in [("done", 0), ("error", 3), ("shot", 137), ("stopped", 143)] {
        scene.container(name, Exited).exit(code, false, 10.0);
    }
    scene.container("unused", Created).metadata().created = Some(NOW as u64);
    let bad = scene.container("bad", Created).exit(127, false, 10.0);
    bad.metadata().created = Some(NOW as u64 - 10);
    assert_found(
        &scene,
        &[
            "failed start bad: it was made 10 s ago, and its start failed with code 127",
            "failed error: exit code 3, 10 s ago, and is down",
            "killed shot: exit code 137 (signal 9), 10 s ago, and is down",
        ],
    );
}

#[test]
fn only_a_running_container_that_has_failed_a_check_is_unhealthy() {
    let mut scene = Scene::default();
    scene.running("sick").set(Family::HealthState, 0.0);
    scene.running("well").set(Family::HealthState, 1.0);
    scene.running("unchecked").set(Family::HealthState, -1.0);
    (scene.container("frozen", Paused)).set(Family::HealthState, 0.0);
    assert_found(
        &scene,
        &[
            "unhealthy sick: it runs, but fails its health check",
            "paused frozen: its processes are frozen",
        ],
    );

    let mut snapshot = scene.snapshot(0.0);
    let (sick, ..) = snapshot.subjects_with_ids().next().unwrap();
    snapshot.summary.starting.push(sick);
    let (overview, _) = Overview::new(&snapshot, None, Depth::Workloads);
    assert_eq!(overview.rows[0].state.name(), "starting");
    assert_eq!(overview.rows[0].severity, None);
}

#[test]
fn near_a_limit_rests_on_unreclaimable_memory_and_its_peak() {
    let mut scene = Scene::default();
    scene.running("full").memory(91.0, 91.0);
    scene.running("spiked").memory(34.0, 81.0);
    scene.running("roomy").memory(80.0, 80.0);
    let cached = scene.running("cached").age(10.0).memory(10.0, 10.0);
    for family in [
        Family::MemoryUsage,
        Family::MemoryWorkingSet,
        Family::MemoryPeak,
    ] {
        cached.set(family, 100.0 * MIB);
    }
    (scene.cgroup("/no-workload"))
        .set(Family::MemoryWorkingSet, 100.0 * MIB)
        .set(Family::MemoryEffectiveLimit, 100.0 * MIB);
    (scene.running("unlimited")).set(Family::MemoryUnreclaimable, 1e12);
    assert_found(
        &scene,
        &[
            "near limit full: uses 91% of its 100 MiB, not counting page cache",
            "near limit spiked: peaked at 81% of its 100 MiB; 34% now",
        ],
    );
}

#[test]
fn waiting_for_a_quota_is_told_from_waiting_for_a_cpu() {
    let mut scene = Scene::default();
    let waits = Family::PressureCpuFull;
    let capped = scene.running("capped").cpu(0.05).throttled(1.0);
    capped
        .rate(waits, 0.95)
        .set(Family::CpuEffectiveQuota, 0.05);
    scene.running("grazed").cpu(0.5).throttled(0.25);
    scene.running("weak").cpu(0.05).rate(waits, 0.9);
    scene.running("fair").cpu(0.5).rate(waits, 0.5);
    scene.running("hog").cpu(0.9).rate(waits, 0.1);
    (scene.running("one-burst").cpu(0.01))
        .rate(Family::CpuPeriods, 0.2)
        .rate(Family::CpuThrottledPeriods, 0.1)
        .rate(Family::CpuThrottled, 0.005);
    assert_found(
        &scene,
        &[
            "starved weak: waits for a CPU 90% of the time, and not for a quota; hog uses most, 0.90 cores",
            "throttled capped: its quota of 0.05 cores ran out in 100% of its periods",
        ],
    );
}

#[test]
fn a_quota_above_is_blamed_only_for_those_that_wait_below_it() {
    let mut scene = Scene::default();
    let waits = Family::PressureCpuFull;
    scene.cgroup("/pod").cpu(0.1).throttled(0.9);
    scene.service("/pod/busy").cpu(0.1).rate(waits, 0.9);
    scene.service("/pod/idle").cpu(0.0).rate(waits, 0.0);
    scene.service("/podium").cpu(0.5).rate(waits, 0.3);
    assert_found(
        &scene,
        &["throttled busy: the quota of /pod ran out in 90% of its periods"],
    );
}

#[test]
fn a_quota_whose_cgroup_is_not_exported_is_not_ruled_out() {
    let mut scene = Scene::default();
    scene.cgroup("/seen").cpu(0.1).throttled(0.0);
    for path in ["/seen/a", "/unseen/b"] {
        (scene.service(path).cpu(0.1))
            .rate(Family::PressureCpuFull, 0.9)
            .set(Family::CpuEffectiveQuota, 0.5);
    }
    assert_found(
        &scene,
        &[
            "starved a: waits for a CPU 90% of the time, and not for a quota",
            "starved b: waits for a CPU 90% of the time, or for a quota above it",
        ],
    );
}

#[test]
fn stalls_for_memory_and_refused_forks_are_found() {
    let mut scene = Scene::default();
    scene.running("a").rate(Family::PressureMemoryFull, 0.2);
    scene.running("b").rate(Family::PressureMemoryFull, 0.1);
    scene.running("c").rise(Family::ForksRefused, 4, 0);
    scene.running("d").rise(Family::ForksRefused, 0, 4);
    assert_found(
        &scene,
        &[
            "memory stall a: waits for memory 20% of the time",
            "fork refused c: a limit on processes refused 4 forks in the last 60 s",
        ],
    );
}

#[test]
fn a_full_disk_is_told_with_who_fills_it() {
    let mut scene = Scene::default();
    let device = ("device", "/dev/vda");
    scene.cgroup("/");
    for (name, used) in [("chatty", 61.0), ("modest", 10.0)] {
        (scene.running(name))
            .set_with(Family::FsUsage, device, used * MIB)
            .set_with(Family::FsLimit, device, 100.0 * MIB)
            .set(Family::LogBytes, (used - 1.0) * MIB);
    }
    let disk = Disk {
        filesystems: [(91.0, "/dev/vda"), (90.0, "/dev/vdb"), (95.0, "/dev/vdc")]
            .map(|(used, device)| Filesystem {
                device: device.into(),
                used: used * MIB,
                size: 100.0 * MIB,
                has_containers: device == "/dev/vda",
            })
            .into(),
        ..scene.overview().disk
    };
    let findings = Findings::new(&scene.snapshot(0.0), &mut scene.overview().rows, &disk);
    assert_eq!(
        Vec::from_iter(
            findings
                .list
                .iter()
                .map(|it| format!("{}: {}", it.name, it.evidence))
        ),
        [
            "/dev/vda: 91% of 100 MiB is used; of containers, chatty takes most: log, 60 MiB",
            "/dev/vdc: 95% of 100 MiB is used",
            "chatty: takes 61% of a disk of 100 MiB; its log has 60 MiB",
        ]
    );
}

#[test]
fn the_list_keeps_the_worst_and_says_what_it_leaves_out() {
    let mut scene = Scene::default();
    for index in 0..MAX_FINDINGS + 4 {
        scene.container(index.to_string(), Paused);
    }
    scene.running("sick").set(Family::HealthState, 0.0);
    let findings = scene.overview().findings;
    assert_eq!(
        (findings.list.len(), &*findings.list[0].name),
        (MAX_FINDINGS, "sick")
    );
    assert_eq!(findings.headline(), "105 things need attention");
    assert_eq!(
        Vec::from_iter(findings.caveats()),
        [
            "Not listed: 5 more.",
            "Not checked: OOM kills, memory limits, throttling and starvation (no CPU time is read), starvation and stalls (no pressure is read)."
        ]
    );
}

#[test]
fn what_cannot_be_judged_of_services_and_plain_cgroups_is_owned_up_to() {
    let says_so = |scene: &Scene| {
        let caveats: String = scene.overview().findings.caveats().collect();
        ["services and pods", "no workloads"].map(|words| caveats.contains(words))
    };
    let mut scene = Scene::default();
    scene.running("web").memory(1.0, 1.0);
    scene.cgroup("/unlimited");
    assert_eq!(says_so(&scene), [false, false]);
    scene.service("/a.service");
    assert_eq!(says_so(&scene), [true, false]);
    scene.cgroup("/job").set(Family::MemoryEffectiveLimit, MIB);
    assert_eq!(says_so(&scene), [true, true]);
}

#[test]
fn late_samples_and_omitted_cgroups_are_owned_up_to() {
    let mut snapshot = Scene::default().snapshot(0.0);
    let says_so = |it: &Snapshot| {
        ["fallen behind", "leaves out"].map(|words| unchecked(it, &[]).concat().contains(words))
    };
    assert_eq!(says_so(&snapshot), [false, false]);
    snapshot.summary.peaks_are_late = true;
    assert_eq!(says_so(&snapshot), [true, false]);
    snapshot.summary.lacks_cgroups = true;
    assert_eq!(says_so(&snapshot), [true, true]);
}
