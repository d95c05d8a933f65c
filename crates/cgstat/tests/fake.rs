//! The fake host, read through the public API. These tests run on any system.

use std::io::{self, ErrorKind::InvalidInput};
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use cgstat::fake::{FakeCgroup, FakeHost};
use cgstat::{Device, ErrorKind, File, Hierarchy, Limit, Mode, Setting, v2};

const MIB: u64 = 1 << 20;
const GIB: u64 = 1 << 30;
const SECOND: Duration = Duration::from_secs(1);
const DISK: Device = Device::new(8, 0);

fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// A host of 16 GiB and 12 CPUs, with `/pod` and `/pod/app`.
fn staged() -> io::Result<(FakeHost, FakeCgroup, FakeCgroup)> {
    let host = FakeHost::new(16 * GIB, 12)?;
    let (pod, app) = (host.cgroup("/pod")?, host.cgroup("/pod/app")?);
    Ok((host, pod, app))
}

#[test]
fn an_idle_host_gives_its_own_figures_and_not_this_machines() -> io::Result<()> {
    for (memory, cpus) in [(MIB, 1), (3 << 40, 8192)] {
        let host = FakeHost::new(memory, cpus)?;
        assert_eq!(host.hierarchy().mode(), Mode::V2);
        for cgroup in [host.hierarchy().current()?, host.cgroup("/a/b")?.open()?] {
            let budget = cgroup.budget()?;
            assert_eq!(budget.memory_limit(), memory);
            assert_eq!(budget.memory_available(), memory);
            assert_eq!(budget.cpus(), f64::from(cpus));
            assert_eq!(budget.memory_limit_bound().setting(), Setting::Host);
            assert_eq!(budget.cpus_bound().setting(), Setting::Host);
            assert_eq!(budget.unseen().count(), 0);
            assert_eq!(cgroup.hold()?.budget()?, budget);
        }
        let real = host.hierarchy().of_pid(std::process::id());
        assert_eq!(real.unwrap_err().kind(), ErrorKind::NotFound);
    }
    Ok(())
}

#[test]
fn each_hierarchy_has_its_current_cgroup_and_the_whole_tree() -> io::Result<()> {
    let (host, _, app) = staged()?;
    host.cgroup("other/./a b/")?;
    assert_eq!(host.hierarchy().current()?.path(), Path::new("/"));
    assert_eq!(app.hierarchy().current()?.path(), Path::new("/pod/app"));
    for hierarchy in [app.hierarchy(), Hierarchy::under(host.path())?] {
        let root = hierarchy.root()?;
        let paths: Vec<_> = root
            .descendants()
            .map(|it| it.unwrap().path().to_owned())
            .collect();
        assert_eq!(
            paths,
            ["/other", "/other/a b", "/pod", "/pod/app"].map(Path::new)
        );
    }
    Ok(())
}

#[test]
fn every_view_reads_back_what_was_set() -> io::Result<()> {
    let (_, _, app) = staged()?;
    let cgroup = app.open()?;
    let mut held = cgroup.hold()?;
    app.set_memory_max(512 * MIB)?;
    app.set_memory_high(400 * MIB)?;
    app.set_cpu_quota(1.5)?;
    app.set_pids_max(64)?;
    app.set_anon(300 * MIB)?;
    app.set_anon(100 * MIB)?;
    app.set_shared(20 * MIB)?;
    app.set_page_cache(3 * MIB)?;
    app.set_tasks(9)?;
    app.set_tasks(7)?;
    app.add_oom_kills(2)?;
    app.add_cpu_time(ms(700), ms(50))?;
    app.add_throttling(10, 4, ms(30))?;
    app.add_reads(DISK, 4096, 1)?;
    app.add_reads(Device::new(259, 1), 1024, 2)?;
    app.add_writes(DISK, 8192, 5)?;
    app.add_stall(v2::CPU_PRESSURE, ms(2), ms(1))?;
    app.add_stall(v2::MEMORY_PRESSURE, ms(4), ms(3))?;
    app.add_stall(v2::IO_PRESSURE, ms(6), ms(5))?;
    app.add_stall(v2::IRQ_PRESSURE, ms(7), ms(7))?;

    let memory = cgroup.memory()?;
    assert_eq!(memory.usage(), Some(123 * MIB));
    assert_eq!(memory.working_set(), Some(120 * MIB));
    assert_eq!(memory.peak(), Some(300 * MIB));
    assert_eq!(
        (memory.anon(), memory.file()),
        (Some(100 * MIB), Some(23 * MIB))
    );
    assert_eq!(memory.limit(), Some(Limit::Value(512 * MIB)));
    assert_eq!(memory.high(), Some(Limit::Value(400 * MIB)));
    assert_eq!((memory.swap(), memory.oom_kills()), (Some(0), Some(2)));

    let cpu = cgroup.cpu()?;
    assert_eq!(
        [cpu.usage(), cpu.user(), cpu.system()],
        [750, 700, 50].map(ms).map(Some)
    );
    assert_eq!(
        (cpu.periods(), cpu.throttled_periods()),
        (Some(10), Some(4))
    );
    assert_eq!(cpu.throttled(), Some(ms(30)));
    assert_eq!(
        (cpu.quota(), cpu.period()),
        (Some(Limit::Value(ms(150))), Some(ms(100)))
    );

    let io = cgroup.io()?;
    assert_eq!((io.read_bytes(), io.reads()), (Some(5120), Some(3)));
    assert_eq!((io.written_bytes(), io.writes()), (Some(8192), Some(5)));
    assert_eq!(cgroup.io_on(DISK)?.read_bytes(), Some(4096));

    let pids = cgroup.pids()?;
    assert_eq!((pids.current(), pids.peak()), (Some(7), Some(9)));
    assert_eq!(pids.limit(), Some(Limit::Value(64)));

    let pressure = cgroup.pressure()?;
    let files = [
        pressure.cpu(),
        pressure.memory(),
        pressure.io(),
        pressure.irq(),
    ];
    let totals = files.map(Option::unwrap).map(|file| {
        [file.some(), file.full()].map(|stall| stall.map(|stall| stall.total() / 1000))
    });
    let expected = [
        [Some(2), Some(1)],
        [Some(4), Some(3)],
        [Some(6), Some(5)],
        [None, Some(7)],
    ];
    assert_eq!(totals, expected);
    assert_eq!(pressure.cpu().unwrap().some().unwrap().avg10(), None);

    let budget = cgroup.budget()?;
    assert_eq!(
        (budget.memory_limit(), budget.memory_available()),
        (400 * MIB, 280 * MIB)
    );
    assert_eq!((budget.cpus(), budget.threads()), (1.5, 1));

    let errors = [memory.first_error(), cpu.first_error(), io.first_error()];
    assert_eq!(errors, [None; 3]);
    assert_eq!([pids.first_error(), pressure.first_error()], [None; 2]);

    // These files were opened before anything was set, and the clock has stood still.
    assert_eq!(held.memory()?, memory);
    assert_eq!(held.cpu()?, cpu);
    assert_eq!(held.io()?, io);
    assert_eq!(held.pids()?, pids);
    assert_eq!(held.pressure()?, pressure);
    assert_eq!(held.budget()?, budget);
    assert_eq!(held.throttling()?, cgroup.throttling()?);
    Ok(())
}

#[test]
fn limits_can_be_lifted() -> io::Result<()> {
    let (_, pod, app) = staged()?;
    let mut held = app.open()?.hold()?;
    let unlimited = (held.budget()?, held.pids()?);
    pod.set_memory_max(GIB)?;
    pod.set_memory_high(MIB)?;
    pod.set_cpu_quota(0.01)?;
    app.set_pids_max(0)?;
    assert_eq!(
        (held.budget()?.memory_limit(), held.budget()?.cpus()),
        (MIB, 0.01)
    );
    assert_eq!(held.pids()?.limit(), Some(Limit::Value(0)));
    pod.set_memory_max(Limit::Max)?;
    pod.set_memory_high(Limit::Max)?;
    pod.set_cpu_quota(Limit::Max)?;
    app.set_pids_max(Limit::Max)?;
    assert_eq!((held.budget()?, held.pids()?), unlimited);
    Ok(())
}

#[test]
fn use_is_charged_to_ancestors_and_the_host() -> io::Result<()> {
    let (host, pod, app) = staged()?;
    let (sidecar, cgroup) = (host.cgroup("/pod/sidecar")?, app.open()?);
    pod.set_memory_max(160 * MIB)?;
    app.set_anon(10 * MIB)?;
    sidecar.set_anon(70 * MIB)?;
    sidecar.set_shared(30 * MIB)?;
    sidecar.set_page_cache(40 * MIB)?;
    assert_eq!(cgroup.memory()?.usage(), Some(10 * MIB));
    assert_eq!(pod.open()?.memory()?.usage(), Some(150 * MIB));
    let budget = cgroup.budget()?;
    assert_eq!(budget.memory_available(), 50 * MIB);
    assert_eq!(
        budget.memory_available_bound().cgroup(),
        Some(Path::new("/pod"))
    );

    host.cgroup("/")?.set_anon(16 * GIB - 130 * MIB)?;
    let budget = cgroup.budget()?;
    assert_eq!(budget.memory_available(), 20 * MIB);
    assert_eq!(budget.memory_available_bound().setting(), Setting::Host);

    sidecar.set_anon(20 * GIB)?;
    assert_eq!(cgroup.budget()?.memory_available(), 0);
    Ok(())
}

#[test]
fn counters_climb_to_ancestors_and_not_to_siblings() -> io::Result<()> {
    let (host, pod, app) = staged()?;
    // As text, this name sorts between `pod` and `pod/app`.
    let sibling = host.cgroup("/pod-2")?.open()?;
    for cgroup in [&pod, &app] {
        cgroup.add_cpu_time(SECOND, SECOND)?;
        cgroup.add_writes(DISK, 512, 1)?;
        cgroup.add_stall(v2::IO_PRESSURE, ms(1), ms(0))?;
        cgroup.add_oom_kills(1)?;
    }
    pod.add_throttling(1, 1, ms(5))?;
    for above in [pod.open()?, host.hierarchy().root()?] {
        assert_eq!(above.cpu()?.usage(), Some(4 * SECOND));
        assert_eq!(above.io()?.written_bytes(), Some(1024));
        assert_eq!(
            above.pressure()?.io().unwrap().some().unwrap().total(),
            2000
        );
    }
    let pod = pod.open()?;
    assert_eq!(pod.memory()?.oom_kills(), Some(2));
    let local = pod.unified().unwrap().read(v2::MEMORY_EVENTS_LOCAL)?;
    assert_eq!(local.oom_kill(), Some(1));
    assert_eq!(app.open()?.throttling()?.throttled(), Some(ms(5)));
    assert_eq!(sibling.throttling()?.throttled(), Some(Duration::ZERO));
    assert_eq!(sibling.cpu()?.usage(), Some(Duration::ZERO));
    assert_eq!(sibling.io()?.written_bytes(), None);
    Ok(())
}

#[test]
fn a_cgroup_is_populated_while_a_descendant_has_tasks() -> io::Result<()> {
    let (_, pod, app) = staged()?;
    let mut events = pod.open()?.unified().unwrap().hold(v2::CGROUP_EVENTS)?;
    for (tasks, is_populated) in [(0, false), (3, true), (0, false)] {
        app.set_tasks(tasks)?;
        assert_eq!(events.read()?.populated(), Some(is_populated));
    }
    Ok(())
}

#[test]
fn a_cpuset_confines_descendants_old_and_new() -> io::Result<()> {
    let (host, pod, app) = staged()?;
    let cpus = |cgroup: &FakeCgroup| cgroup.open()?.budget().map(|budget| budget.cpus());
    app.set_cpuset(6)?;
    pod.set_cpuset(1)?;
    let later = host.cgroup("/pod/later")?;
    assert_eq!([cpus(&app)?, cpus(&later)?], [1.0, 1.0]);
    assert_eq!(
        app.open()?.budget()?.cpus_bound().setting(),
        Setting::Cpuset
    );
    pod.set_cpuset(12)?;
    assert_eq!([cpus(&app)?, cpus(&later)?], [6.0, 12.0]);
    Ok(())
}

#[test]
fn rates_over_the_fake_clock_are_exact() -> io::Result<()> {
    let (host, pod, app) = staged()?;
    pod.set_cpu_quota(2.0)?;
    app.add_reads(DISK, 512, 1)?;
    let mut held = app.open()?.hold()?;
    let (cpu, io, pressure) = (held.cpu()?, held.io()?, held.pressure()?);
    let (throttling, start) = (held.throttling()?, host.now());

    app.add_cpu_time(5 * SECOND, SECOND)?;
    pod.add_throttling(40, 10, SECOND)?;
    app.add_reads(DISK, 8 * MIB, 100)?;
    app.add_writes(DISK, 1024, 2)?;
    app.add_stall(v2::MEMORY_PRESSURE, 2 * SECOND, ms(500))?;
    assert_eq!(held.cpu()?.since(&cpu).cpus(), None, "no time has passed");
    host.advance(4 * SECOND)?;
    assert_eq!(host.now() - start, 4 * SECOND);

    let cpu = held.cpu()?.since(&cpu);
    assert_eq!((cpu.elapsed(), cpu.cpus()), (4 * SECOND, Some(1.5)));
    assert_eq!(cpu.throttled_share(), Some(0.0), "the quota is not its own");
    let throttling = held.throttling()?.since(&throttling);
    assert_eq!(
        (throttling.share(), throttling.throttled()),
        (Some(0.25), Some(SECOND))
    );
    assert_eq!(
        throttling.bound().unwrap().cgroup(),
        Some(Path::new("/pod"))
    );
    let io = held.io()?.since(&io);
    assert_eq!(
        (io.read_bytes(), io.reads()),
        (Some(2_097_152.0), Some(25.0))
    );
    assert_eq!((io.written_bytes(), io.writes()), (Some(256.0), Some(0.5)));
    let stalls = held.pressure()?.since(&pressure);
    let memory = stalls.memory().unwrap();
    assert_eq!((memory.some(), memory.full()), (Some(0.5), Some(0.125)));
    assert_eq!(stalls.cpu().unwrap().some(), Some(0.0));
    Ok(())
}

#[test]
fn a_removed_cgroup_reads_as_removed_even_when_its_name_is_used_again() -> io::Result<()> {
    let (host, pod, app) = staged()?;
    let cgroup = app.open()?;
    let mut held = cgroup.hold()?;
    let mut file = cgroup.unified().unwrap().hold(v2::MEMORY_CURRENT)?;
    pod.remove()?;
    assert_eq!(app.open().unwrap_err().kind(), ErrorKind::NotFound);
    for is_made_again in [false, true] {
        if is_made_again {
            host.cgroup("/pod/app")?.set_anon(MIB)?;
        }
        let errors = [
            file.read().err(),
            held.memory().err(),
            held.cpu().err(),
            held.io().err(),
            held.pids().err(),
            held.pressure().err(),
            held.budget().err(),
            held.throttling().err(),
            cgroup.budget().err(),
        ];
        let kinds = errors.map(|error| error.map(|error| error.kind()));
        assert_eq!(
            kinds,
            [Some(ErrorKind::Removed); 9],
            "made again: {is_made_again}"
        );
        assert_eq!(cgroup.memory().unwrap_err().kind(), ErrorKind::NotFound);
        assert!(!cgroup.exists()?);
        assert_eq!(app.set_anon(1).unwrap_err().kind(), io::ErrorKind::NotFound);
    }
    Ok(())
}

#[test]
#[cfg(not(windows))]
fn a_cgroup_that_is_being_removed_never_looks_unlimited() -> io::Result<()> {
    let host = FakeHost::new(GIB, 1)?;
    for _ in 0..30 {
        let app = host.cgroup("/app")?;
        app.set_memory_max(MIB)?;
        let cgroup = app.open()?;
        let remover = std::thread::spawn(move || app.remove());
        let error = loop {
            let is_last = remover.is_finished();
            match cgroup.budget() {
                Ok(budget) => assert_eq!((budget.memory_limit(), is_last), (MIB, false)),
                Err(error) => break error,
            }
        };
        assert_eq!(error.kind(), ErrorKind::Removed, "{error}");
        remover.join().unwrap()?;
    }
    Ok(())
}

#[test]
fn no_rate_spans_two_cgroups_of_one_name() -> io::Result<()> {
    let host = FakeHost::new(GIB, 1)?;
    let mut before = None;
    for round in 1..=20 {
        let job = host.cgroup("/job")?;
        job.add_cpu_time(round * SECOND, Duration::ZERO)?;
        host.advance(SECOND)?;
        let now = job.open()?.cpu()?;
        if let Some(before) = before.replace(now.clone()) {
            assert_eq!(now.since(&before).cpus(), None);
        }
        job.remove()?;
    }
    Ok(())
}

#[test]
fn a_parent_keeps_what_outlives_a_removed_child() -> io::Result<()> {
    let (_, pod, app) = staged()?;
    app.set_anon(100 * MIB)?;
    app.set_shared(20 * MIB)?;
    app.set_page_cache(3 * MIB)?;
    app.set_tasks(4)?;
    app.add_cpu_time(SECOND, SECOND)?;
    app.add_oom_kills(1)?;
    app.remove()?;
    let parent = pod.open()?;
    let memory = parent.memory()?;
    assert_eq!(
        (memory.usage(), memory.peak()),
        (Some(23 * MIB), Some(123 * MIB))
    );
    assert_eq!(memory.oom_kills(), Some(1));
    assert_eq!(parent.cpu()?.usage(), Some(2 * SECOND));
    assert_eq!(parent.pids()?.current(), Some(0));
    assert_eq!(parent.budget()?.memory_available(), 16 * GIB - 20 * MIB);
    pod.set_shared(0)?;
    assert_eq!(parent.budget()?.memory_available(), 16 * GIB);
    Ok(())
}

#[test]
fn any_file_can_be_written_spoiled_or_taken_away() -> io::Result<()> {
    let (_, _, app) = staged()?;
    let cgroup = app.open()?;
    let (mut held, dir) = (cgroup.hold()?, cgroup.unified().unwrap());
    app.write(v2::CPU_WEIGHT, "250")?;
    assert_eq!(dir.read(v2::CPU_WEIGHT)?, 250);
    assert_eq!(dir.read_bytes(v2::CPU_WEIGHT, &mut [0; 16])?, b"250\n");

    for garbage in [&b"lots\n"[..], b"\xff"] {
        app.write(v2::MEMORY_MAX, garbage)?;
        app.set_anon(MIB)?;
        assert_eq!(held.budget().unwrap_err().kind(), ErrorKind::Malformed);
    }
    app.set_memory_max(Limit::Max)?;
    assert_eq!(held.budget()?.memory_limit(), 16 * GIB);

    app.remove_file(v2::MEMORY_PEAK)?;
    app.set_anon(2 * MIB)?;
    for memory in [cgroup.memory()?, held.memory()?] {
        assert_eq!((memory.usage(), memory.peak()), (Some(2 * MIB), None));
    }
    app.write(v2::MEMORY_PEAK, "5")?;
    assert_eq!(cgroup.memory()?.peak(), Some(5));
    Ok(())
}

#[test]
fn a_reader_sees_whole_files_while_another_thread_changes_them() -> io::Result<()> {
    // One is short and one long, so that a mixture or a stump is neither.
    const SIZES: [u64; 2] = [7, 123_456_789_012];
    const CHANGES_TO_SEE: u32 = 200;
    let host = FakeHost::new(1 << 40, 1)?;
    let app = host.cgroup("/app")?;
    app.set_anon(SIZES[0])?;
    let mut held = app.open()?.hold()?;
    let mut current = app.open()?.unified().unwrap().hold(v2::MEMORY_CURRENT)?;
    let (is_done, changes_seen) = (AtomicBool::new(false), AtomicU32::new(0));

    std::thread::scope(|scope| {
        let reader = scope.spawn(|| {
            let mut last = None;
            while !is_done.load(Relaxed) {
                let memory = held.memory().unwrap();
                assert_eq!(memory.first_error(), None);
                assert!(SIZES.contains(&memory.usage().unwrap()), "{memory:?}");
                assert!(SIZES.contains(&memory.anon().unwrap()), "{memory:?}");
                let available = held.budget().unwrap().memory_available();
                assert!(
                    SIZES
                        .map(|size| ((1 << 40) - size) & !1023)
                        .contains(&available)
                );
                // A view takes so long that it would seldom meet a write. One file does so often.
                for _ in 0..1000 {
                    let usage = current.read().unwrap();
                    assert!(SIZES.contains(&usage), "{usage}");
                    let is_new = last.replace(usage) != Some(usage);
                    changes_seen.fetch_add(is_new.into(), Relaxed);
                }
            }
        });
        let mut sizes = SIZES.into_iter().cycle();
        let mut written = Ok(());
        while written.is_ok()
            && changes_seen.load(Relaxed) < CHANGES_TO_SEE
            && !reader.is_finished()
        {
            written = app.set_anon(sizes.next().unwrap());
        }
        is_done.store(true, Relaxed);
        written
    })
}

#[test]
fn bad_input_is_refused_with_its_cause_and_changes_nothing() -> io::Result<()> {
    let (host, pod, app) = staged()?;
    let root = host.cgroup("/")?;
    pod.set_anon(MIB)?;
    pod.add_cpu_time(SECOND, SECOND)?;
    let mut held = app.open()?.hold()?;
    let before = (
        held.memory()?,
        held.cpu()?,
        held.budget()?,
        held.pressure()?,
    );

    let longest = Duration::from_micros(u64::MAX);
    let refusals = [
        (FakeHost::new(0, 1).map(drop), "at least 1024 bytes"),
        (FakeHost::new(GIB, 0).map(drop), "CPUs, not 0"),
        (FakeHost::new(GIB, 8193).map(drop), "CPUs, not 8193"),
        (host.cgroup("/pod/../..").map(drop), "`..`"),
        (host.advance(Duration::MAX), "cannot advance"),
        (root.set_memory_max(GIB), "the root has no limits"),
        (root.set_cpuset(1), "the root has no limits"),
        (root.add_throttling(1, 1, SECOND), "the root has no limits"),
        (root.remove(), "the root cannot be removed"),
        (app.set_cpu_quota(0.0), "cannot be 0 CPUs"),
        (app.set_cpu_quota(f64::NAN), "cannot be NaN CPUs"),
        (app.set_cpu_quota(f64::INFINITY), "cannot be inf CPUs"),
        (app.set_cpuset(0), "from 1 to 12 CPUs"),
        (app.set_cpuset(13), "from 1 to 12 CPUs"),
        (app.add_throttling(1, 2, SECOND), "2 of 1 periods"),
        (app.add_throttling(2, 1, Duration::ZERO), "take some time"),
        (
            app.add_stall(v2::IO_PRESSURE, ms(1), ms(2)),
            "a full stall of 2ms",
        ),
        (
            app.add_stall(File::named("x").unwrap(), ms(1), ms(1)),
            "x is not one of",
        ),
        (
            app.write(File::<u64>::named("..").unwrap(), "1"),
            "not the name of a file",
        ),
        // These fit in the cgroup itself, but not in its parent.
        (app.set_page_cache(u64::MAX), "64 bits"),
        (
            app.add_cpu_time(longest - SECOND, Duration::ZERO),
            "64 bits",
        ),
    ];
    for (result, cause) in refusals {
        let error = result.expect_err(cause);
        assert_eq!(error.kind(), InvalidInput, "{error}");
        assert!(error.to_string().contains(cause), "{error}");
    }
    let error = host.cgroup("/pod/memory.max").unwrap_err();
    assert_eq!(error.kind(), io::ErrorKind::AlreadyExists);
    assert!(error.to_string().contains("/pod/memory.max"), "{error}");

    app.set_anon(0)?;
    app.add_cpu_time(Duration::ZERO, Duration::ZERO)?;
    assert_eq!(
        (
            held.memory()?,
            held.cpu()?,
            held.budget()?,
            held.pressure()?
        ),
        before
    );
    Ok(())
}

#[test]
fn the_directory_lasts_as_long_as_its_last_reader() -> io::Result<()> {
    let (host, pod, app) = staged()?;
    pod.set_memory_max(GIB)?;
    let (path, cgroup) = (host.path().to_owned(), app.open()?);
    drop((host, pod, app));
    assert_eq!(cgroup.budget()?.memory_limit(), GIB);
    let mut held = cgroup.hold()?;
    drop(cgroup);
    assert_eq!(held.budget()?.memory_limit(), GIB);
    drop(held);
    assert!(!path.exists());
    Ok(())
}
