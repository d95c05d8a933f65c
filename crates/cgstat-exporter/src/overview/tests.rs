use super::gather::BYTES_A_SUBJECT;
use super::scene::{MIB, Scene};
use super::*;
use crate::metrics::Family;
use crate::model::RunState;

fn names(rows: Vec<&Row>) -> Vec<String> {
    rows.into_iter().map(Row::name).collect()
}

fn cells<const N: usize>(row: &Row, columns: [Column; N]) -> [String; N] {
    columns.map(|it| it.text(row, words::size).unwrap_or("none".into()))
}

#[test]
fn nothing_is_listed_twice() {
    let mut scene = Scene::default();
    scene.cgroup("/").cpu(3.0);
    scene.cgroup("/a.slice").cpu(2.0);
    scene.service("/a.slice/web.service").cpu(0.5);
    scene.inner("/a.slice/web.service/idle").cpu(0.1);
    scene.inner("/a.slice/web.service/work").cpu(0.4);
    scene.cgroup("/a.slice/job").cpu(1.5);
    scene.cgroup("/a.slice/job2").cpu(0.0);
    scene.cgroup("/empty.mount").set(Family::Threads, 0.0);
    (scene.cgroup("/full.mount").set(Family::Threads, 0.0))
        .set(Family::MemoryWorkingSet, 99.0 * MIB);
    scene.running("db").cpu(1.0);
    let overview = scene.overview();
    assert_eq!(
        names(overview.listed(Order::default())),
        [
            "/a.slice/job",
            "db",
            "web.service",
            "/a.slice/job2",
            "/full.mount"
        ]
    );
    let web = "/a.slice/web.service";
    assert_eq!(
        names(overview.cgroups_of(web.as_bytes(), Order::default())),
        [
            "web.service",
            &format!("{web}/work"),
            &format!("{web}/idle")
        ]
    );
}

#[test]
fn rates_are_of_the_present_and_add_up_processors_and_devices() {
    let mut scene = Scene::default();
    let web = scene.running("web").cpu(0.25).cpu(0.5).throttled(0.2);
    web.rate(Family::FsReadBytes, 1024.0)
        .rate(Family::FsWriteBytes, 2048.0)
        .rate(Family::NetworkReceiveBytes, MIB)
        .rate(Family::PressureCpuFull, 0.1)
        .rate(Family::PressureIoFull, 0.3);
    use Column::{Cpu, Io, Network, Stalled, Throttled};
    assert_eq!(
        cells(
            &scene.overview().rows[0],
            [Cpu, Throttled, Io, Network, Stalled]
        ),
        ["0.75", "20%", "3.0 KiB", "1.0 MiB", "io 30%"]
    );
}

#[test]
fn what_is_absent_or_unlimited_is_no_number() {
    let mut scene = Scene::default();
    scene.running("web").set(Family::MemoryWorkingSet, MIB);
    use Column::{Cpu, Disk, Io, Kills, Limit, LimitShare, Memory, Stalled, Throttled};
    let row = &scene.overview().rows[0];
    let columns = [Cpu, Throttled, Limit, LimitShare, Stalled, Io, Disk, Kills];
    assert_eq!(cells(row, columns), ["none"; 8]);
    assert_eq!(cells(row, [Memory]), ["~1.0 MiB"]);
}

#[test]
fn no_rate_comes_of_one_reading_of_a_reset_or_of_a_predecessor() {
    let cpu = |earlier: Option<&Scene>, later: &Scene| {
        let earlier = earlier.map(|it| Overview::new(&it.snapshot(10.0), None, Depth::Workloads).1);
        let (overview, _) = Overview::new(&later.snapshot(0.0), earlier.as_ref(), Depth::Workloads);
        overview.rows[0].rates.cpu
    };
    let scene = |age, seconds| {
        let mut scene = Scene::default();
        scene.service("/a").age(age).set(Family::CpuUsage, seconds);
        scene
    };
    let old = scene(500.0, 3.0);
    assert_eq!(cpu(Some(&old), &scene(500.0, 4.0)), Some(0.1));
    assert_eq!(cpu(None, &scene(500.0, 4.0)), None);
    assert_eq!(cpu(Some(&old), &scene(500.0, 2.0)), None);
    // All that a successor has used, it has used since the first reading.
    assert_eq!(cpu(Some(&old), &scene(6.0, 4.0)), Some(0.4));
}

#[test]
fn a_paused_container_is_never_among_the_busiest() {
    let mut scene = Scene::default();
    scene.container("paused", RunState::Paused).cpu(2.0);
    scene.container("gone", RunState::Exited);
    scene.running("unread");
    scene.running("idle").cpu(0.0);
    scene.running("busy").cpu(0.1);
    assert_eq!(
        names(scene.overview().listed(Order::default())),
        ["busy", "idle", "unread", "paused", "gone"]
    );
}

#[test]
fn rows_without_a_value_come_last_either_way() {
    let mut scene = Scene::default();
    scene.running("a");
    scene.running("B").memory(1.0, 1.0);
    scene.running("c").memory(2.0, 2.0);
    let overview = scene.overview();
    let sorted = |column, is_reversed| {
        let order = Order {
            column,
            is_reversed,
        };
        names(overview.listed(order)).concat()
    };
    assert_eq!(
        [false, true].map(|it| sorted(Column::Memory, it)),
        ["cBa", "Bca"]
    );
    assert_eq!(
        [false, true].map(|it| sorted(Column::Name, it)),
        ["aBc", "cBa"]
    );
}

#[test]
fn the_largest_layers_logs_and_volumes_are_named() {
    let mut scene = Scene::default();
    let data = ("volume", "data");
    (scene.cgroup("/"))
        .set(Family::FsUsage, 900.0 * MIB)
        .set_with(Family::VolumeUsage, data, 80.0 * MIB)
        .set_with(Family::VolumeUsage, ("volume", "old"), 5.0 * MIB);
    (scene.running("chatty"))
        .set(Family::FsUsage, 21.0 * MIB)
        .set(Family::LogBytes, 20.0 * MIB);
    scene.running("db").set_with(Family::VolumeInfo, data, 1.0);
    (scene.container("build", RunState::Exited)).set(Family::FsUsage, 60.0 * MIB);
    let disk = scene.overview().disk;
    let users = disk.users.iter();
    assert_eq!(
        Vec::from_iter(users.map(|it| format!("{}: {} {}", it.who, it.what, it.bytes / MIB))),
        [
            "db: volume data 80",
            "build (exited): writable layer 60",
            "chatty: log 20",
            "no container: volume old 5",
            "chatty: writable layer 1"
        ]
    );
    assert_eq!(
        disk.caveat().unwrap(),
        "No size is known yet for 1 container."
    );
}

#[test]
fn rows_keep_within_their_share_of_a_memory_limit() {
    const COUNT: usize = 3600;
    let mut scene = Scene::default();
    for index in 0..COUNT {
        scene.service(&format!("/{index}")).cpu(0.1);
    }
    scene.room_for_readers = Some(2 * COUNT * BYTES_A_SUBJECT);
    let snapshot = scene.snapshot(0.0);
    let look = || Overview::new(&snapshot, None, Depth::Workloads);
    let memory = allocation_counter::measure(|| {
        let _kept = [look().1, look().1];
        assert_eq!(look().0.listed(Order::default()).len(), COUNT);
    });
    assert!(
        memory.bytes_max as usize <= COUNT * BYTES_A_SUBJECT,
        "{memory:?}"
    );

    scene.service("/one-too-many");
    let overview = scene.overview();
    assert!(overview.rows.is_empty());
    assert_eq!(overview.findings.headline(), "No workload was checked");
    assert_eq!(overview.missing_topics().unwrap(), "workloads");
}

#[test]
fn a_family_that_is_left_out_gives_no_zero_and_no_part_of_a_sum() {
    use Family::*;
    for (left_out, column, unchecked) in [
        (CpuUsage, Column::Cpu, "no CPU time is read"),
        (CpuPeriods, Column::Throttled, "throttling, "),
        (PressureIoFull, Column::Stalled, "not all pressure is read"),
        (FsWriteBytes, Column::Io, ""),
        (NetworkReceiveBytes, Column::Network, ""),
        (LogBytes, Column::Disk, "sizes of containers"),
        (OomEvents, Column::Kills, "OOM kills"),
        (MemoryEffectiveLimit, Column::LimitShare, "memory limits"),
    ] {
        let mut scene = Scene::default();
        let web = scene
            .running("web")
            .cpu(1.0)
            .throttled(0.0)
            .memory(1.0, 1.0);
        for family in [
            CpuUser,
            PressureCpuFull,
            PressureMemoryFull,
            PressureIoFull,
            FsReadBytes,
            FsWriteBytes,
            NetworkReceiveBytes,
            NetworkTransmitBytes,
            FsUsage,
            LogBytes,
        ] {
            web.rate(family, 0.0);
        }
        web.set(OomEvents, 0.0).set(ExitedOomKills, 0.0);
        let look = |scene: &Scene| {
            let overview = scene.overview();
            let caveats = String::from_iter(overview.findings.caveats()).replace('.', ", ");
            (
                column.value(&overview.rows[0]).is_some(),
                caveats.contains(unchecked),
            )
        };
        assert_eq!(look(&scene), (true, unchecked.is_empty()), "{left_out:?}");
        scene.left_out.push(left_out);
        assert_eq!(look(&scene), (false, true), "{left_out:?}");
    }
}

#[test]
fn waiting_is_not_said_to_be_for_no_quota_if_throttling_is_left_out() {
    let mut scene = Scene::default();
    let web = scene.running("web").cpu(0.1).throttled(0.9);
    web.rate(Family::PressureCpuFull, 0.9);
    scene.left_out.push(Family::CpuThrottledPeriods);
    let findings = scene.overview().findings.list;
    assert!(
        findings[0].evidence.ends_with("or for a quota"),
        "{findings:?}"
    );
}
