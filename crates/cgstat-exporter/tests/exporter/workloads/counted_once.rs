//! What the kernel counts where it happens is on the head, and nowhere else.

use super::kernel::Cgroup;
use super::*;

const FORKS: &str = "cgstat_pids_refused_forks_total";
const THROTTLED: &str = "container_cpu_cfs_throttled_seconds_total";
const THROTTLED_PERIODS: &str = "container_cpu_cfs_throttled_periods_total";
const PERIODS: &str = "container_cpu_cfs_periods_total";
const PROCESSES: &str = "container_processes";
const DESCRIPTORS: &str = "container_file_descriptors";
const SOCKETS: &str = "container_sockets";
const COUNTERS: [&str; 3] = [KILLS, FORKS, THROTTLED];

/// Gives the cgroup a quota, and adds to its counters.
fn throttle(periods: u64, throttled_periods: u64, seconds: u64) -> impl Fn(&mut Cgroup) {
    move |cgroup| {
        cgroup.quota = Some(20_000);
        cgroup.periods += periods;
        cgroup.throttled_periods += throttled_periods;
        cgroup.throttled_seconds += seconds;
    }
}

/// Adds `count` to each of `COUNTERS`.
fn suffer(host: &mut Host, path: &str, count: u64) {
    host.kill(path, count);
    host.refuse_forks(path, path, count);
    host.set(path, throttle(count, count, count));
}

/// A host on which each head and each inner cgroup has suffered, 100 times and the workload's number.
fn troubled(kernel: Kernel) -> (Host, Vec<Workload>) {
    let mut host = Host::new(kernel);
    let workloads = host.every_layout();
    for (number, workload) in (1..).zip(&workloads) {
        suffer(&mut host, &workload.head, 100);
        suffer(&mut host, &workload.inner, number);
    }
    (host, workloads)
}

fn assert_only_on_heads(family: &str) {
    for kernel in KERNELS {
        let (host, workloads) = troubled(kernel);
        let scrape = host.files.once(&[]);
        assert_eq!(
            counted(&scrape, family),
            on_heads(&workloads, |number| 100 + number),
            "{kernel:?}"
        );
        for workload in &workloads {
            assert_eq!(
                scrape.value(family, &[("id", &workload.inner)]),
                Some(0.0),
                "{kernel:?} {workload:?}"
            );
        }
    }
}

#[test]
fn kills_are_on_the_head() {
    assert_only_on_heads(KILLS);
}

#[test]
fn refused_forks_are_on_the_head() {
    assert_only_on_heads(FORKS);
}

#[test]
fn throttled_time_is_on_the_head() {
    assert_only_on_heads(THROTTLED);
}

#[test]
fn processes_descriptors_and_sockets_are_on_the_head() {
    for kernel in KERNELS {
        let mut host = Host::new(kernel);
        let workloads = host.every_layout();
        for workload in &workloads {
            host.run(&format!("{}/other", workload.head));
        }
        let scrape = host.files.once(&["--collector.process"]);
        for (family, each) in [(PROCESSES, 1), (DESCRIPTORS, 3), (SOCKETS, 1)] {
            let mut found = counted(&scrape, family);
            // PID 1 and conmon are in no workload.
            found.retain(|(path, _)| workloads.iter().any(|it| is_within(path, &it.head)));
            assert_eq!(
                found,
                on_heads(&workloads, |_| 2 * each),
                "{kernel:?} {family}"
            );
            for workload in &workloads {
                assert_eq!(scrape.value(family, &[("id", &workload.inner)]), Some(0.0));
            }
            let conmon = scrape.value(family, &[("id", "/system.slice/db.service/runtime")]);
            assert_eq!(conmon, Some(each as f64), "{kernel:?} {family}");
        }
    }
}

#[test]
fn a_head_has_no_descriptor_count_that_would_miss_a_process() {
    let mut host = Host::new(Kernel::V2);
    let crun = host.crun(1, "web");
    host.create(&format!("{}/hidden", crun.head));
    // A process outside our PID namespace is listed as 0.
    host.files.write(
        &format!("/sys/fs/cgroup{}/hidden/cgroup.procs", crun.head),
        "0\n",
    );
    let scrape = host.files.once(&["--collector.process"]);
    assert_eq!(
        [PROCESSES, DESCRIPTORS, SOCKETS].map(|family| scrape.value(family, &[("name", "web")])),
        [Some(2.0), None, None]
    );
}

#[test]
fn a_fork_refused_by_the_heads_limit_counts_once() {
    for kernel in KERNELS {
        let mut host = Host::new(kernel);
        let crun = host.crun(1, "web");
        host.refuse_forks(&crun.inner, &crun.head, 1);
        assert_eq!(
            counted(&host.files.once(&[]), FORKS),
            [(&*crun.head, 1.0)],
            "{kernel:?}"
        );
    }
}

#[test]
fn a_fork_refused_by_a_slices_limit_is_where_the_kernel_counts_it() {
    for kernel in KERNELS {
        let mut host = Host::new(kernel);
        let service = host.workload("/a.slice/a-b.slice/web.service", "/worker");
        host.refuse_forks(&service.inner, "/a.slice/a-b.slice", 1);
        let place = if kernel == Kernel::V2 {
            "/a.slice/a-b.slice"
        } else {
            &service.head
        };
        assert_eq!(
            counted(&host.files.once(&[]), FORKS),
            [(place, 1.0)],
            "{kernel:?}"
        );
    }
}

#[test]
fn a_cgroup_outside_any_workload_has_only_its_own_counts() {
    for kernel in KERNELS {
        let mut host = Host::new(kernel);
        host.run("/a/b/c");
        suffer(&mut host, "/a", 1);
        suffer(&mut host, "/a/b/c", 2);
        let scrape = host.files.once(&[]);
        for family in COUNTERS {
            assert_eq!(
                counted(&scrape, family),
                [("/a", 1.0), ("/a/b/c", 2.0)],
                "{kernel:?} {family}"
            );
        }
    }
}

#[test]
fn the_subtrees_kills_are_still_on_every_ancestor() {
    let mut host = Host::new(Kernel::V2);
    let crun = host.crun(1, "web");
    host.kill(&crun.inner, 1);
    assert_eq!(
        counted(&host.files.once(&[]), "cgstat_subtree_oom_kills_total"),
        [
            ("/machine.slice", 1.0),
            (&*crun.head, 1.0),
            (&*crun.inner, 1.0)
        ]
    );
}

#[test]
fn a_kill_in_a_podman_pod_under_a_custom_parent_is_not_also_the_pods() {
    let mut host = Host::new(Kernel::V2);
    let member = host.in_custom_pod(1, "member");
    host.kill(&member.inner, 1);
    let exporter = host.files.start(&[]);
    assert_eq!(counted(&exporter.scrape(), KILLS), [(&*member.head, 1.0)]);
    for removed in [&*member.head, "/custom"] {
        host.remove(removed);
        let scrape = exporter.scrape();
        for family in [KILLS, EXITED_KILLS, WORKLOAD] {
            assert_eq!(
                counted(&scrape, family),
                [(&*member.head, 1.0)],
                "{family} without {removed}"
            );
        }
    }
}

#[test]
fn the_heads_periods_rise_by_the_largest_rise_in_its_subtree() {
    for kernel in [Kernel::V2, Kernel::V1] {
        let mut host = Host::new(kernel);
        let Workload { head, inner } = host.crun(1, "web");
        host.set(&head, throttle(100, 30, 6));
        host.set(&inner, throttle(90, 40, 7));
        let read = |scrape: Scrape| {
            [&head, &inner].map(|path| {
                [PERIODS, THROTTLED_PERIODS, THROTTLED]
                    .map(|family| scrape.value(family, &[("id", path)]).unwrap())
            })
        };
        assert_eq!(
            read(host.files.once(&[])),
            [[100.0, 40.0, 13.0], [90.0, 0.0, 0.0]],
            "{kernel:?}"
        );

        let exporter = host.files.start(&[]);
        host.set(&head, throttle(10, 8, 1));
        host.set(&inner, throttle(15, 2, 1));
        for _ in 0..2 {
            assert_eq!(
                read(exporter.scrape()),
                [[115.0, 48.0, 15.0], [105.0, 0.0, 0.0]],
                "{kernel:?}"
            );
        }
    }
}

#[test]
fn a_head_has_throttling_series_if_any_of_its_cgroups_has_a_quota() {
    for kernel in [Kernel::V2, Kernel::V1] {
        let mut host = Host::new(kernel);
        let crun = host.crun(1, "web");
        let read = |host: &Host| {
            let scrape = host.files.once(&[]);
            [PERIODS, THROTTLED_PERIODS, THROTTLED]
                .map(|family| scrape.value(family, &[("name", "web")]))
        };
        assert_eq!(read(&host), [None; 3], "{kernel:?}");
        host.set(&crun.inner, throttle(9, 4, 2));
        assert_eq!(read(&host), [9.0, 4.0, 2.0].map(Some), "{kernel:?}");
    }
}

#[test]
fn a_head_keeps_the_counts_of_inner_cgroups_that_were_removed() {
    for kernel in KERNELS {
        let mut host = Host::new(kernel);
        let job = host.slurm_job(42);
        let step = format!("{}/step_0", job.head);
        let exporter = host.files.start(&[]);
        let expect = |count: f64| {
            let scrape = exporter.scrape();
            for family in [KILLS, FORKS, THROTTLED, THROTTLED_PERIODS] {
                assert_eq!(
                    counted(&scrape, family),
                    [(&*job.head, count)],
                    "{kernel:?} {family}"
                );
            }
            assert_eq!(counted(&scrape, EXITED), [], "{kernel:?}");
        };
        // The second step has the name of the first, and lower counts.
        for (count, total) in [(3, 3.0), (2, 5.0)] {
            exporter.paused(|| host.run(&step));
            suffer(&mut host, &step, count);
            expect(total);
            host.remove(&step);
            expect(total);
        }
    }
}

#[test]
fn an_inner_cgroup_that_is_replaced_between_two_scrapes_adds_to_its_predecessor() {
    for kernel in KERNELS {
        let mut host = Host::new(kernel);
        let service = host.workload("/system.slice/web.service", "/worker");
        host.run(&format!("{}/main", service.head));
        suffer(&mut host, &service.inner, 2);
        let exporter = host.files.start(&[]);
        exporter.paused(|| {
            host.remove(&service.inner);
            host.run(&service.inner);
            suffer(&mut host, &service.inner, 3);
        });
        let scrape = exporter.scrape();
        for family in COUNTERS {
            assert_eq!(
                counted(&scrape, family),
                [(&*service.head, 5.0)],
                "{kernel:?} {family}"
            );
        }
    }
}

#[test]
fn a_head_has_what_the_kernel_kept_of_inner_cgroups_that_we_never_saw() {
    let mut host = Host::new(Kernel::V2);
    let job = host.slurm_job(42);
    let step = format!("{}/step_0", job.head);
    host.run(&step);
    suffer(&mut host, &step, 2);
    host.remove(&step);
    let scrape = host.files.once(&[]);
    for family in [KILLS, FORKS] {
        assert_eq!(counted(&scrape, family), [(&*job.head, 2.0)], "{family}");
    }
}

#[test]
fn docker_only_leaves_out_the_inner_cgroups_but_not_their_counts() {
    for kernel in KERNELS {
        let mut host = Host::new(kernel);
        let crun = host.crun(1, "web");
        suffer(&mut host, &crun.inner, 1);
        let scrape = host.files.once(&["-docker_only", "--collector.process"]);
        assert_eq!(
            Vec::from_iter(scrape.ids()),
            ["/", &crun.head],
            "{kernel:?}"
        );
        for family in [KILLS, FORKS, THROTTLED, PROCESSES, SOCKETS] {
            assert_eq!(
                scrape.value(family, &[("name", "web")]),
                Some(1.0),
                "{kernel:?} {family}"
            );
        }
    }
}

#[test]
fn inner_cgroups_keep_their_counts_if_a_filter_leaves_the_head_out() {
    for kernel in KERNELS {
        let mut host = Host::new(kernel);
        let job = host.slurm_job(42);
        suffer(&mut host, &job.inner, 1);
        let include = format!("--cgroup.include={}/step_batch", job.head);
        let scrape = host.files.once(&[&include, "--collector.process"]);
        assert_eq!(counted(&scrape, WORKLOAD), [], "{kernel:?}");
        for family in [
            KILLS,
            FORKS,
            THROTTLED,
            THROTTLED_PERIODS,
            PROCESSES,
            SOCKETS,
        ] {
            assert_eq!(
                counted(&scrape, family),
                [(&*job.inner, 1.0)],
                "{kernel:?} {family}"
            );
        }
    }
}

#[test]
fn a_filter_leaves_out_inner_cgroups_but_not_their_counts() {
    for kernel in KERNELS {
        let mut host = Host::new(kernel);
        let crun = host.crun(1, "web");
        suffer(&mut host, &crun.inner, 1);
        for filter in [
            "--cgroup.max-depth=2",
            "--cgroup.exclude=/machine.slice/*/container",
        ] {
            let scrape = host.files.once(&[filter, "--collector.process"]);
            assert!(!scrape.ids().contains(&*crun.inner), "{kernel:?} {filter}");
            for family in [KILLS, FORKS, THROTTLED, PROCESSES, SOCKETS] {
                assert_eq!(
                    scrape.value(family, &[("name", "web")]),
                    Some(1.0),
                    "{kernel:?} {filter} {family}"
                );
            }
        }
    }
}

/// On v1 a process is listed in each cgroup that has one of its threads.
#[test]
fn a_process_with_threads_in_several_inner_cgroups_counts_once() {
    let mut host = Host::new(Kernel::V1);
    let head = r"/machine.slice/machine-qemu\x2d1\x2dvm.scope";
    let qemu = host.run(&format!("{head}/libvirt/emulator"));
    let vcpus = ["vcpu0", "vcpu1"].map(|name| format!("{head}/libvirt/{name}"));
    vcpus.iter().for_each(|vcpu| host.create(vcpu));
    for vcpu in vcpus {
        let list = format!("/sys/fs/cgroup/cpu,cpuacct{vcpu}/cgroup.procs");
        host.files.write(&list, format!("{qemu}\n"));
    }
    let scrape = host.files.once(&["--collector.process"]);
    assert_eq!(
        [PROCESSES, DESCRIPTORS].map(|family| scrape.value(family, &[("id", head)])),
        [Some(1.0), Some(3.0)]
    );
}

/// Slurm's v1 plugin moves a job only in some hierarchies. In the rest it stays where slurmd is.
#[test]
fn a_process_that_hierarchies_list_in_different_places_counts_on_its_job() {
    let mut host = Host::new(Kernel::V1);
    let service = "/system.slice/slurmd.service";
    let (slurmd, job) = (host.run(service), "/slurm/uid_1000/job_42");
    let task = host.run(job);
    for mount in ["cpu,cpuacct", "pids"] {
        host.files.remove_cgroup(&format!("/{mount}{job}"));
        let list = format!("/sys/fs/cgroup/{mount}{service}/cgroup.procs");
        host.files.write(&list, format!("{slurmd}\n{task}\n"));
    }
    assert_eq!(
        counted(&host.files.once(&["--collector.process"]), PROCESSES),
        [("/", 1.0), (job, 1.0), (service, 1.0)]
    );
}
