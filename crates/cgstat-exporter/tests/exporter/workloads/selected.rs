//! What is left of workloads that end, are killed and are renamed, when flags leave things out.

use super::*;
use crate::support::{Exporter, Opens, eventually};

/// Comes after all that the watcher was told before.
fn wait_for_watcher(host: &mut Host, exporter: &Exporter, name: &str) {
    let path = format!("/system.slice/{name}.service");
    exporter.paused(|| {
        host.run(&path);
        host.kill(&path, 1);
        host.end(&path);
    });
    eventually("the last exit is seen", || {
        exporter.scrape().value(EXITED, &[("id", &path)]).is_some()
    });
}

fn mentions(scrape: &Scrape, number: u8) -> bool {
    scrape.text.contains(&id(number))
}

#[test]
fn each_family_of_an_exit_is_the_same_alone() {
    let families = "exited_oom_kills exited_cpu_usage_seconds exited_memory_peak_bytes \
        exited_time_seconds exited_start_time_seconds exited_cpu_throttled_seconds \
        exited_refused_forks exited_memory_limit_bytes exited_cpu_quota_cores exited_cpuset_cpus \
        workload_info";
    let families = families.split(' ').map(|it| format!("cgstat_{it}"));
    let families: Vec<_> = families.chain([KILLS.into()]).collect();
    for kernel in [Kernel::V2, Kernel::Hybrid, Kernel::V1] {
        let mut host = Host::new(kernel);
        let Workload { head, inner } = host.slurm_job(7);
        host.set(&head, |it| {
            (it.memory_limit, it.quota, it.cpus) = (Some(1 << 30), Some(50_000), Some("0-1"));
            (it.periods, it.throttled_seconds) = (10, 3);
        });
        host.kill(&inner, 2);
        host.refuse_forks(&inner, &head, 4);
        let start = |family: &str| host.files.start(&["--metrics.include", family]);
        let (full, alone) = (
            start("*"),
            Vec::from_iter(families.iter().map(|it| start(it))),
        );
        host.remove(&head);
        for (family, exporter) in families.iter().zip(alone) {
            let of_job = |it: &Sample| it.name == *family && it.label("id") == head;
            eventually(&format!("{family} is the same on {kernel:?}"), || {
                let expected = full.scrape().steady(of_job);
                !expected.is_empty() && exporter.scrape().steady(of_job) == expected
            });
        }
    }
}

#[test]
fn lean_has_the_kills_of_inner_cgroups_and_of_containers_that_have_gone() {
    for kernel in KERNELS {
        let mut host = Host::new(kernel);
        let workloads = host.every_layout();
        let exporter = host.files.start(&["--metrics.preset=lean"]);
        for (workload, kills) in workloads.iter().zip(1..) {
            host.kill(&workload.inner, kills);
        }
        let expected = on_heads(&workloads, |number| number);
        assert_eq!(counted(&exporter.scrape(), KILLS), expected, "{kernel:?}");
        exporter.paused(|| workloads.iter().for_each(|it| host.remove(&it.head)));
        assert_eq!(counted(&exporter.scrape(), KILLS), expected, "{kernel:?}");
    }
}

#[test]
fn a_container_that_is_left_out_has_no_exit_and_is_not_read_at_its_end() {
    for kernel in NOTIFYING {
        let mut host = Host::new(kernel);
        let (web, db) = (host.crun(1, "web"), host.quadlet("/system.slice", 2, "db"));
        let exporter = host
            .files
            .start(&["--containers.exclude=db", "--collector.peaks"]);
        host.kill(&web.inner, 1);
        host.kill(&db.inner, 1);
        exporter.scrape();
        let mount = if kernel.is_v2() { "" } else { "/memory" };
        let folder = host
            .files
            .path(&format!("/sys/fs/cgroup{mount}{}", db.head));
        let opens = exporter.paused(|| {
            host.end(&web.head);
            host.end(&db.head);
            Opens::below(&folder)
        });
        wait_for_watcher(&mut host, &exporter, "first");
        assert_eq!(
            opens.take_names().replace("cgroup.events", ""),
            "",
            "{kernel:?}"
        );

        exporter.paused(|| host.remove(&db.head));
        wait_for_watcher(&mut host, &exporter, "second");
        let scrape = exporter.scrape();
        assert_eq!(scrape.value(EXITED_KILLS, &[("name", "web")]), Some(1.0));
        assert!(!mentions(&scrape, 2), "{kernel:?}: {}", scrape.text);
        // Its service has held a workload, and is none itself.
        assert_eq!(describe(&scrape, "/system.slice/db.service"), "");
    }
}

#[test]
fn containers_that_live_between_scrapes_are_selected_too() {
    for flag in ["--containers.include=web", "--containers.exclude=db"] {
        let mut host = Host::new(Kernel::V2);
        let exporter = host.files.start(&[flag]);
        exporter.paused(|| {
            let unnamed = host.workload(&format!("/docker/{}", id(3)), "").head;
            for head in [host.docker(1, "web"), host.docker(2, "db"), unnamed] {
                host.kill(&head, 1);
                host.end(&head);
            }
        });
        wait_for_watcher(&mut host, &exporter, "last");
        let scrape = exporter.scrape();
        assert_eq!(scrape.value(EXITED_KILLS, &[("name", "web")]), Some(1.0));
        let keeps_unnamed = flag.contains("exclude");
        assert_eq!(
            [2, 3].map(|it| mentions(&scrape, it)),
            [false, keeps_unnamed]
        );
    }
}

#[test]
fn a_name_that_comes_late_or_changes_is_followed_and_is_no_exit() {
    for kernel in [Kernel::V2, Kernel::V1] {
        let mut host = Host::new(kernel);
        let head = format!("/system.slice/docker-{}.scope", id(1));
        host.workload(&head, "/inner");
        host.kill(&head, 1);
        let exporter = host.files.start(&["--containers.include=web"]);
        assert!(!mentions(&exporter.scrape(), 1));
        for name in ["web", "old", "web", "old"] {
            exporter.paused(|| host.docker(1, name));
            let scrape = exporter.scrape();
            assert_eq!(mentions(&scrape, 1), name == "web", "{kernel:?} {name}");
            let kills = scrape.value(KILLS, &[("id", &head)]);
            assert_eq!(kills, (name == "web").then_some(1.0));
            assert_eq!(ids(&scrape, EXITED), [""; 0]);
        }
    }
}

#[test]
fn a_job_keeps_the_counts_of_a_container_in_it_that_is_left_out() {
    for kernel in KERNELS {
        let mut host = Host::new(kernel);
        let job = host.slurm_job(7);
        let elsewhere = host.docker(1, "web");
        host.remove(&elsewhere);
        let inner = host
            .workload(&format!("{}/docker-{}.scope", job.inner, id(1)), "/init")
            .inner;
        host.kill(&inner, 2);
        assert!(
            !host
                .files
                .once(&[])
                .select(KILLS, &[("name", "web")])
                .is_empty()
        );
        let scrape = host.files.once(&["--containers.exclude=web"]);
        assert!(!mentions(&scrape, 1), "{kernel:?}");
        assert_eq!(counted(&scrape, KILLS), [(&*job.head, 2.0)], "{kernel:?}");
    }
}

#[test]
fn an_inclusion_that_matches_no_container_is_logged_once() {
    let mut host = Host::new(Kernel::V2);
    host.docker(1, "web");
    for (flag, warnings) in [("include=wbe", 1), ("include=web", 0), ("exclude=*", 0)] {
        let mut exporter = host.files.start(&[&format!("--containers.{flag}")]);
        exporter.scrape();
        exporter.scrape();
        exporter.stop(nix::sys::signal::Signal::SIGTERM);
        let log = exporter.log();
        assert_eq!(
            log.matches("no running container is").count(),
            warnings,
            "{flag}: {log}"
        );
    }
}

#[test]
fn an_inner_cgroup_is_left_out_with_its_container_even_if_only_it_is_included() {
    let mut host = Host::new(Kernel::V2);
    let inner = format!("{}/inner", host.docker(1, "web"));
    host.run(&inner);
    let include = format!("--cgroup.include={inner}");
    assert!(mentions(&host.files.once(&[&include]), 1));
    let scrape = host.files.once(&[&include, "--containers.exclude=web"]);
    assert!(!mentions(&scrape, 1), "{}", scrape.text);
}

#[test]
fn lean_marks_a_workload_that_has_ended_without_reading_its_limits() {
    let mut host = Host::new(Kernel::V2);
    let exporter = host.files.start(&["--metrics.preset=lean"]);
    exporter.scrape();
    let (head, opens) = exporter.paused(|| {
        let head = host.docker(1, "web");
        host.set(&head, |it| it.memory_limit = Some(1 << 30));
        host.kill(&head, 1);
        host.end(&head);
        let opens = Opens::below(&host.files.path(&format!("/sys/fs/cgroup{head}")));
        (head, opens)
    });
    let mut names = String::new();
    eventually("the watcher reads its end", || {
        names += &opens.take_names();
        names.contains("memory.events")
    });
    std::thread::sleep(std::time::Duration::from_millis(200));
    names += &opens.take_names();
    assert!(!names.contains(".max"), "{names}");
    exporter.paused(|| host.remove(&head));
    let scrape = exporter.scrape();
    for family in [KILLS, "cgstat_workload_info"] {
        assert_eq!(
            scrape.value(family, &[("name", "web")]),
            Some(1.0),
            "{family}"
        );
    }
}
