//! What stays of a workload that has ended, and what happens when it comes back.

use std::fs;

use super::*;
use crate::support::{Exporter, eventually};

const STARTED: &str = "container_start_time_seconds";
const MIB: u64 = 1 << 20;

/// Waits for an exit that only the watcher can know of, since the cgroup is still there.
fn wait_for_exit(exporter: &Exporter, path: &str) -> Scrape {
    eventually(&format!("{path} has an exit"), || {
        exporter.scrape().value(EXITED, &[("id", path)]).is_some()
    });
    exporter.scrape()
}

/// The `container_*` families that `path` has.
fn families<'a>(scrape: &'a Scrape, path: &str) -> Vec<&'a str> {
    let samples = scrape.samples.iter().filter(|it| it.label("id") == path);
    samples
        .map(|it| &*it.name)
        .filter(|name| name.starts_with("container_"))
        .collect()
}

fn exited<const N: usize>(scrape: &Scrape, path: &str, names: [&str; N]) -> [Option<f64>; N] {
    names.map(|name| scrape.value(&format!("cgstat_exited_{name}"), &[("id", path)]))
}

#[test]
fn the_kills_and_the_mark_outlive_the_head_with_the_same_labels() {
    for kernel in KERNELS {
        for flags in [&[][..], &["--max-watches=0"]] {
            let mut host = Host::new(kernel);
            let workloads = host.every_layout();
            for (number, workload) in (1..).zip(&workloads) {
                host.kill(&workload.inner, number);
            }
            let exporter = host.files.start(flags);
            let before = exporter.scrape();
            workloads.iter().for_each(|it| host.remove(&it.head));
            let after = exporter.scrape();
            for family in [KILLS, EXITED_KILLS] {
                assert_eq!(
                    counted(&after, family),
                    on_heads(&workloads, |number| number),
                    "{kernel:?} {flags:?} {family}"
                );
            }
            assert_eq!(ids(&after, WORKLOAD), ids(&before, WORKLOAD), "{kernel:?}");
            assert_eq!(ids(&after, EXITED), ids(&before, WORKLOAD), "{kernel:?}");
            for Workload { head, inner } in &workloads {
                for family in [KILLS, WORKLOAD] {
                    let [before, after] =
                        [&before, &after].map(|it| it.select(family, &[("id", head)]));
                    assert_eq!(after, before, "{kernel:?} {flags:?}");
                }
                assert_eq!(
                    [head, inner].map(|path| families(&after, path)),
                    [vec![KILLS], vec![]]
                );
                assert_eq!(after.value(CGROUP_INFO, &[("id", head)]), None);
            }
        }
    }
}

#[test]
fn the_watcher_reads_a_fatal_kill_in_an_inner_cgroup() {
    for kernel in NOTIFYING {
        let mut host = Host::new(kernel);
        let workloads = host.every_layout();
        let exporter = host.files.start(&[]);
        for (number, workload) in (1..).zip(&workloads) {
            host.kill(&workload.inner, number);
            host.end(&workload.head);
        }
        for workload in &workloads {
            wait_for_exit(&exporter, &workload.head);
        }
        let expect = |when| {
            let scrape = exporter.scrape();
            for family in [KILLS, EXITED_KILLS] {
                assert_eq!(
                    counted(&scrape, family),
                    on_heads(&workloads, |number| number),
                    "{kernel:?} {family} {when}"
                );
            }
            assert_eq!(
                counted(&scrape, WORKLOAD),
                on_heads(&workloads, |_| 1),
                "{kernel:?} {when}"
            );
        };
        expect("while empty");
        workloads.iter().for_each(|it| host.remove(&it.head));
        expect("when removed");
    }
}

#[test]
fn an_inner_cgroup_has_no_exit_even_if_its_head_can_no_longer_be_read() {
    let mut host = Host::new(Kernel::V2);
    let crun = host.crun(1, "web");
    let later = host.docker(2, "later");
    host.kill(&crun.inner, 1);
    let exporter = host.files.start(&[]);
    exporter.paused(|| {
        host.end(&crun.head);
        // So it looks to a reader that the runtime overtakes between the child and the scope.
        for file in ["memory.events", "memory.events.local"] {
            fs::remove_file(
                host.files
                    .path(&format!("/sys/fs/cgroup{}/{file}", crun.head)),
            )
            .unwrap();
        }
        host.end(&later);
    });
    wait_for_exit(&exporter, &later);
    host.remove(&crun.head);
    let scrape = exporter.scrape();
    assert_eq!(ids(&scrape, EXITED), [&crun.head, &later]);
    for family in [KILLS, EXITED_KILLS] {
        assert_eq!(counted(&scrape, family), [(&*crun.head, 1.0)], "{family}");
    }
}

#[test]
fn scopes_and_plain_cgroups_have_an_exit_only_after_a_kill() {
    for kernel in KERNELS {
        let mut host = Host::new(kernel);
        let container = host.docker(1, "web");
        let killed = ["/a/killed", "/a/killed.scope"];
        for path in ["/a/quiet", "/a/quiet.scope", "/a/quiet.service"]
            .iter()
            .chain(&killed)
        {
            host.run(path);
        }
        killed.iter().for_each(|path| host.kill(path, 1));
        let exporter = host.files.start(&[]);
        host.remove("/a");
        host.remove(&container);
        let scrape = exporter.scrape();
        let kept = [killed[0], killed[1], "/a/quiet.service", &container];
        assert_eq!(ids(&scrape, EXITED), kept, "{kernel:?}");
        assert_eq!(ids(&scrape, WORKLOAD), kept[1..], "{kernel:?}");
        assert_eq!(
            kept.map(|path| families(&scrape, path)),
            [vec![KILLS], vec![KILLS], vec![], vec![]],
            "{kernel:?}"
        );
    }
}

#[test]
fn an_ended_job_keeps_its_user_limits_and_start_beside_its_last_counters() {
    for kernel in KERNELS {
        let mut host = Host::new(kernel);
        let job = host.slurm_job(42);
        // The quota that applies is the parent's, and the memory limit is the job's own.
        host.set(job.head.rsplit_once('/').unwrap().0, |parent| {
            (parent.quota, parent.memory_limit) = (Some(150_000), Some(128 * MIB));
        });
        host.set(&job.head, |job| {
            (job.memory_limit, job.cpus) = (Some(64 * MIB), Some("0-1,4"))
        });
        host.set(&job.inner, |task| {
            (task.quota, task.throttled_seconds) = (Some(50_000), 7)
        });
        host.refuse_forks(&job.inner, &job.inner, 5);
        host.kill(&job.inner, 1);
        let exporter = host.files.start(&[]);
        let started = exporter
            .scrape()
            .value(STARTED, &[("id", &job.head)])
            .unwrap();
        let expect = |scrape: Scrape| {
            assert_eq!(
                describe(&scrape, &job.head),
                "kind=slurm_job workload=42 uid=1000 user=ann slurm_job=42",
                "{kernel:?}"
            );
            let settings = [
                "start_time_seconds",
                "memory_limit_bytes",
                "cpu_quota_cores",
                "cpuset_cpus",
            ];
            assert_eq!(
                exited(&scrape, &job.head, settings),
                [started, (64 * MIB) as f64, 1.5, 3.0].map(Some),
                "{kernel:?}"
            );
            let counters = [
                "oom_kills",
                "cpu_usage_seconds",
                "memory_peak_bytes",
                "cpu_throttled_seconds",
                "refused_forks",
            ];
            assert_eq!(
                exited(&scrape, &job.head, counters),
                [1.0, 1.0, 8192.0, 7.0, 5.0].map(Some),
                "{kernel:?}"
            );
        };
        if NOTIFYING.contains(&kernel) {
            host.end(&job.head);
            expect(wait_for_exit(&exporter, &job.head));
        }
        host.remove(&job.head);
        expect(exporter.scrape());
    }
}

#[test]
fn an_exit_has_no_series_for_a_limit_that_was_not_set() {
    for kernel in KERNELS {
        let mut host = Host::new(kernel);
        let container = host.docker(1, "web");
        let exporter = host.files.start(&[]);
        host.remove(&container);
        let names = [
            "oom_kills",
            "refused_forks",
            "memory_limit_bytes",
            "cpu_quota_cores",
            "cpuset_cpus",
        ];
        assert_eq!(
            exited(&exporter.scrape(), &container, names),
            [Some(0.0), Some(0.0), None, None, None],
            "{kernel:?}"
        );
    }
}

#[test]
fn a_removed_container_keeps_its_name_when_its_runtime_has_forgotten_it() {
    let mut host = Host::new(Kernel::V2);
    let container = host.docker(1, "web");
    let exporter = host.files.start(&[]);
    host.kill(&container, 1);
    fs::remove_dir_all(
        host.files
            .path(&format!("/var/lib/docker/containers/{}", id(1))),
    )
    .unwrap();
    host.end(&container);
    wait_for_exit(&exporter, &container);
    host.remove(&container);
    let scrape = exporter.scrape();
    let labels = [
        ("name", "web"),
        ("image", "shop:1"),
        ("container_label_team", "a"),
    ];
    for family in [KILLS, EXITED_KILLS, WORKLOAD] {
        assert_eq!(scrape.value(family, &labels), Some(1.0), "{family}");
    }
}

#[test]
fn the_kills_of_a_restarted_workload_carry_on() {
    for kernel in KERNELS {
        for is_scraped_while_down in [true, false] {
            let mut host = Host::new(kernel);
            let workloads = [
                host.workload("/lxc.payload.box", "/init.scope"),
                host.crun(1, "web"),
                host.workload("/system.slice/web.service", ""),
            ];
            let exporter = host.files.start(&[]);
            let expect = |count| {
                let scrape = exporter.scrape();
                assert_eq!(
                    counted(&scrape, KILLS),
                    on_heads(&workloads, |_| count),
                    "{kernel:?} {is_scraped_while_down}"
                );
                assert_eq!(counted(&scrape, WORKLOAD), on_heads(&workloads, |_| 1));
                scrape
            };
            // A clean run in between must not lose the count.
            for (kills, total) in [(2, 2), (0, 2), (1, 3)] {
                workloads.iter().for_each(|it| host.kill(&it.inner, kills));
                expect(total);
                workloads.iter().for_each(|it| host.remove(&it.head));
                if is_scraped_while_down {
                    expect(total);
                }
                exporter.paused(|| {
                    workloads
                        .iter()
                        .for_each(|it| drop(host.workload(&it.inner, "")))
                });
                let scrape = expect(total);
                assert_eq!(
                    counted(&scrape, EXITED_KILLS),
                    on_heads(&workloads, |_| total),
                    "{kernel:?}"
                );
                for workload in &workloads {
                    assert!(families(&scrape, &workload.head).contains(&STARTED));
                }
            }
        }
    }
}

#[test]
fn a_plain_cgroup_that_reuses_a_name_starts_at_zero() {
    for kernel in KERNELS {
        let mut host = Host::new(kernel);
        host.run("/job");
        host.kill("/job", 2);
        let exporter = host.files.start(&[]);
        let kills = || {
            let scrape = exporter.scrape();
            [KILLS, EXITED_KILLS].map(|family| scrape.value(family, &[("id", "/job")]))
        };
        host.remove("/job");
        assert_eq!(kills(), [Some(2.0), Some(2.0)], "{kernel:?}");
        exporter.paused(|| host.run("/job"));
        assert_eq!(kills(), [Some(0.0), Some(2.0)], "{kernel:?}");
    }
}

#[test]
fn a_cgroup_that_empties_and_fills_again_counts_no_kill_twice() {
    for kernel in NOTIFYING {
        let mut host = Host::new(kernel);
        let service = host.workload("/system.slice/web.service", "/worker");
        let exporter = host.files.start(&[]);
        host.kill(&service.inner, 1);
        host.end(&service.head);
        wait_for_exit(&exporter, &service.head);
        host.run(&service.inner);
        assert_eq!(
            counted(&exporter.scrape(), KILLS),
            [(&*service.head, 1.0)],
            "{kernel:?}"
        );
        host.kill(&service.inner, 1);
        exporter.scrape();
        host.remove(&service.head);
        eventually("both kills are there, once", || {
            let scrape = exporter.scrape();
            [KILLS, EXITED_KILLS]
                .iter()
                .all(|it| counted(&scrape, it) == [(&*service.head, 2.0)])
        });
    }
}

#[test]
fn the_removal_of_a_cgroup_that_had_emptied_is_no_second_exit() {
    for kernel in NOTIFYING {
        let mut host = Host::new(kernel);
        let container = host.docker(1, "web");
        let exporter = host.files.start(&[]);
        host.kill(&container, 1);
        host.end(&container);
        let read = |scrape| exited(&scrape, &container, ["time_seconds", "oom_kills"]);
        let first = read(wait_for_exit(&exporter, &container));
        assert_eq!(first[1], Some(1.0));
        host.remove(&container);
        assert_eq!(read(exporter.scrape()), first, "{kernel:?}");
    }
}

#[test]
fn an_unreadable_or_absent_cgroup_events_is_no_exit() {
    let mut host = Host::new(Kernel::V2);
    let [garbled, keyless, later] = [1, 2, 3].map(|number| host.docker(number, "web"));
    let exporter = host.files.start(&[]);
    exporter.paused(|| {
        let absent = host.docker(4, "absent");
        let events = |path| {
            host.files
                .path(&format!("/sys/fs/cgroup{path}/cgroup.events"))
        };
        fs::remove_file(events(&absent)).unwrap();
        fs::write(events(&garbled), "populated maybe\n").unwrap();
        fs::write(events(&keyless), "frozen 0\n").unwrap();
    });
    // Notifications are handled in order, so this exit shows that the others have been looked at.
    host.end(&later);
    assert_eq!(ids(&wait_for_exit(&exporter, &later), EXITED), [&later]);
}

#[test]
fn nothing_stays_without_the_exits_collector() {
    let mut host = Host::new(Kernel::V2);
    let container = host.docker(1, "web");
    host.kill(&container, 1);
    let exporter = host.files.start(&["--no-collector.exits"]);
    assert!(exporter.scrape().text.contains(&container));
    host.remove(&container);
    assert!(!exporter.scrape().text.contains(&container));
}
