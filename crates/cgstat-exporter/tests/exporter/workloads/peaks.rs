//! Unreclaimable memory, and the peaks that are sampled between scrapes.

use std::thread::sleep;
use std::time::Duration;

use nix::sys::ptrace;

use super::*;
use crate::support::{Exporter, Opens, eventually, failure};

const NOW: &str = "cgstat_memory_unreclaimable_bytes";
const PEAK: &str = "cgstat_memory_unreclaimable_peak_bytes";
const CPU_PEAK: &str = "cgstat_cpu_peak_cores";
const SERVICE: &str = "/system.slice/web.service";
const FAST: [&str; 2] = ["--collector.peaks", "--peaks.interval=100ms"];
const MIB: u64 = 1 << 20;
/// Twenty samples, so that even a busy machine takes one.
const SPIKE: Duration = Duration::from_secs(2);
const ALL_LAYOUTS: [Kernel; 3] = [Kernel::V2, Kernel::Hybrid, Kernel::V1];

/// The rest of the service's 100 MiB is page cache.
fn use_heap(host: &mut Host, exporter: &Exporter, mib: u64) {
    exporter.paused(|| {
        host.run(SERVICE);
        host.set(SERVICE, |it| {
            it.memory = Some([mib * MIB, (100 - mib) * MIB])
        });
    });
}

fn mib(scrape: &Scrape, family: &str) -> Option<f64> {
    Some(scrape.value(family, &[("id", SERVICE)])? / MIB as f64)
}

fn on_each<T: Send>(cases: impl IntoIterator<Item = T>, test: impl Fn(T) + Sync) {
    std::thread::scope(|scope| {
        for case in cases {
            scope.spawn(|| test(case));
        }
    });
}

#[test]
fn only_heads_have_unreclaimable_memory_and_peaks() {
    for kernel in KERNELS {
        let mut host = Host::new(kernel);
        for Workload { head, inner } in host.every_layout() {
            for path in [head, inner] {
                host.set(&path, |it| it.memory = Some([3 * MIB, 5 * MIB]));
            }
        }
        let plain = host.files.start(&[]).scrape();
        let heads = ids(&plain, WORKLOAD);
        let each = Vec::from_iter(heads.iter().map(|&id| (id, (3 * MIB) as f64)));
        assert_eq!(counted(&plain, NOW), each, "{kernel:?}");
        assert_eq!([ids(&plain, PEAK), ids(&plain, CPU_PEAK)], [[""; 0]; 2]);

        let exporter = host.files.start(&FAST);
        eventually("each head has its peaks", || {
            let scrape = exporter.scrape();
            counted(&scrape, PEAK) == each && ids(&scrape, CPU_PEAK) == heads
        });
    }
}

#[test]
fn a_workload_that_came_and_went_between_two_scrapes_has_its_peaks() {
    let strategies = [
        "--max-held-files=100",
        "--max-held-files=0",
        "--max-watches=0",
        "--max-watches=1",
        "--no-collector.exits",
    ];
    let cases = ALL_LAYOUTS.map(|kernel| strategies.map(|flag| (kernel, flag)));
    on_each(cases.into_iter().flatten(), |(kernel, flag)| {
        let mut host = Host::new(kernel);
        let exporter = host.files.start(&[FAST[0], FAST[1], flag]);
        use_heap(&mut host, &exporter, 89);
        sleep(SPIKE);
        exporter.paused(|| host.remove(SERVICE));
        eventually(&format!("{kernel:?} {flag} has a peak"), || {
            mib(&exporter.scrape(), PEAK).is_some()
        });
        let scrape = exporter.scrape();
        let figures = [NOW, PEAK].map(|family| mib(&scrape, family));
        assert_eq!(figures, [None, Some(89.0)], "{kernel:?} {flag}");
        assert_eq!(
            describe(&scrape, SERVICE),
            "kind=service workload=web.service"
        );
        assert_eq!(scrape.errors(), []);
    });
}

/// Slurm's plugin for v1 makes such cgroups.
#[test]
fn a_workload_that_a_hybrid_hosts_unified_tree_lacks_is_sampled_before_any_scrape() {
    let host = Host::new(Kernel::Hybrid);
    let exporter = host.files.start(&FAST);
    exporter.scrape();
    let write = |name, text: &str| {
        (host.files).write(&format!("/sys/fs/cgroup/memory{SERVICE}/{name}"), text);
    };
    for heap in [89, 34] {
        exporter.paused(|| {
            write("memory.usage_in_bytes", &format!("{}\n", heap * MIB));
            write(
                "memory.stat",
                "total_active_file 0\ntotal_inactive_file 0\n",
            );
        });
        sleep(SPIKE);
    }
    assert_eq!(mib(&exporter.scrape(), PEAK), Some(89.0));
}

#[test]
fn what_one_scrape_saw_between_two_samples_stays_a_peak_for_the_next() {
    let mut host = Host::new(Kernel::V2);
    let exporter = host.files.start(&[FAST[0], "--peaks.interval=3s"]);
    for (heap, peak) in [(34, 34.0), (89, 89.0), (34, 89.0)] {
        use_heap(&mut host, &exporter, heap);
        assert_eq!(mib(&exporter.scrape(), PEAK), Some(peak));
    }
    sleep(2 * SPIKE);
    assert_eq!(mib(&exporter.scrape(), PEAK), Some(89.0));
}

#[test]
fn a_spike_shows_to_every_scraper_and_outlasts_a_restart() {
    on_each(ALL_LAYOUTS, |kernel| {
        let mut host = Host::new(kernel);
        let exporter = host.files.start(&FAST);
        use_heap(&mut host, &exporter, 34);
        eventually("it is sampled", || {
            exporter.scrape().value(CPU_PEAK, &[("id", SERVICE)]) == Some(0.0)
        });
        use_heap(&mut host, &exporter, 89);
        sleep(SPIKE);
        use_heap(&mut host, &exporter, 34);
        for _ in 0..3 {
            let scrape = exporter.scrape();
            let figures = [NOW, PEAK].map(|family| mib(&scrape, family));
            assert_eq!(figures, [Some(34.0), Some(89.0)], "{kernel:?}");
            assert!(scrape.value(CPU_PEAK, &[("id", SERVICE)]) > Some(0.0));
        }

        exporter.paused(|| host.remove(SERVICE));
        use_heap(&mut host, &exporter, 10);
        assert_eq!(mib(&exporter.scrape(), PEAK), Some(89.0), "{kernel:?}");
        use_heap(&mut host, &exporter, 95);
        sleep(SPIKE);
        use_heap(&mut host, &exporter, 10);
        assert_eq!(mib(&exporter.scrape(), PEAK), Some(95.0), "{kernel:?}");
    });
}

#[test]
fn a_peak_leaves_the_window_unless_its_workload_has_ended() {
    let mut host = Host::new(Kernel::V2);
    let exporter = host
        .files
        .start(&[FAST[0], FAST[1], "--peaks.window=500ms"]);
    for heap in [89, 34] {
        use_heap(&mut host, &exporter, heap);
        eventually(&format!("the peak is {heap}"), || {
            mib(&exporter.scrape(), PEAK) == Some(heap as f64)
        });
    }
    exporter.paused(|| host.remove(SERVICE));
    sleep(SPIKE);
    assert_eq!(mib(&exporter.scrape(), PEAK), Some(34.0));
}

#[test]
fn falling_behind_is_told_and_so_are_scrapes_that_are_too_far_apart() {
    let mut host = Host::new(Kernel::V2);
    host.run(SERVICE);
    let exporter = host.files.start(&[
        "--collector.peaks",
        "--peaks.interval=400ms",
        "--peaks.window=1s",
    ]);
    let is_behind = || {
        let degraded =
            (exporter.scrape()).value("cgstat_exporter_degraded", &[("reason", "peaks")]);
        degraded == Some(1.0)
    };
    exporter.paused(|| sleep(Duration::from_secs(1)));
    assert!(is_behind());
    exporter.wait_for_log("degraded (peaks): sampling fell behind");
    eventually("it keeps up again", || !is_behind());
    exporter.wait_for_log("recovered (peaks)");

    for _ in 0..3 {
        sleep(Duration::from_millis(1700));
        exporter.scrape();
    }
    exporter.wait_for_log("raise --peaks.window");
}

#[test]
fn a_sampler_that_hangs_delays_no_scrape_and_its_old_peaks_are_withheld() {
    let mut host = Host::new(Kernel::V2);
    let exporter = host.files.start(&[FAST[0], FAST[1], "--peaks.window=1s"]);
    use_heap(&mut host, &exporter, 34);
    let figures = || {
        let scrape = exporter.scrape();
        let is_behind = scrape.value("cgstat_exporter_degraded", &[("reason", "peaks")]);
        (mib(&scrape, NOW), mib(&scrape, PEAK), is_behind)
    };
    let well = (Some(34.0), Some(34.0), Some(0.0));
    eventually("it is sampled", || figures() == well);

    let sampler = exporter.stop_thread("peaks").unwrap();
    eventually("the peak is withheld", || {
        figures() == (Some(34.0), None, Some(1.0))
    });
    ptrace::detach(sampler, None).unwrap();
    eventually("it is sampled again", || figures() == well);
}

#[test]
fn the_samplers_files_count_against_the_limit_on_held_files() {
    let mut host = Host::new(Kernel::V2);
    for number in 0..20 {
        let path = format!("/system.slice/{number}.service");
        host.run(&path);
        host.set(&path, |it| it.memory = Some([MIB, MIB]));
    }
    let exporter = host.files.start(&[FAST[0], FAST[1], "--max-held-files=25"]);
    eventually("all are sampled, and the budget is used", || {
        let scrape = exporter.scrape();
        let descriptors = std::fs::read_dir(format!("/proc/{}/fd", exporter.pid())).unwrap();
        let targets = descriptors.filter_map(|it| it.unwrap().path().read_link().ok());
        let held = targets.filter(|it| it.starts_with(host.files.path("/sys")) && it.is_file());
        let counted = scrape.value("cgstat_exporter_held_files", &[]);
        (ids(&scrape, CPU_PEAK).len(), held.count(), counted) == (20, 25, Some(25.0))
    });
}

#[test]
fn a_bad_pace_is_refused_with_its_flag() {
    for (flag, cause) in [
        ("--peaks.interval=1ms", "--peaks.interval must be"),
        ("--peaks.interval=5", "--peaks.interval <DURATION>"),
        ("--peaks.window=500ms", "--peaks.window must be"),
    ] {
        let (code, line) = failure(&["--collector.peaks", flag]);
        assert!(code == 2 && line.contains(cause), "{line}");
    }
}

#[test]
fn each_peak_is_sampled_alone_and_that_of_cpu_reads_no_memory() {
    let mut host = Host::new(Kernel::V2);
    host.run(SERVICE);
    host.set(SERVICE, |it| it.memory = Some([30 * MIB, 70 * MIB]));
    let opens = Opens::below(&host.files.path(&format!("/sys/fs/cgroup{SERVICE}")));
    for (family, value) in [(CPU_PEAK, 0.0), (PEAK, 30.0)] {
        let exporter = host
            .files
            .start(&[FAST[0], FAST[1], "--metrics.include", family]);
        eventually("it has its peak", || {
            mib(&exporter.scrape(), family) == Some(value)
        });
        assert_eq!(opens.take_names().contains("memory."), family == PEAK);
    }
}
