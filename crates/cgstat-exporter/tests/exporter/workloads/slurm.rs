//! A Slurm job's number, user and processors.

use super::*;

const CPUS: &str = "cgstat_cpuset_cpus";
const SLUID: &str = "sEKNKTV3WPV500";

impl Host {
    /// One of Ann's, with Slurm 26.05, which names the folder after the job's SLUID.
    fn sluid_job(&mut self, sluid: &str) -> String {
        self.workload(&format!("{SLURM_SCOPE}/{sluid}"), "/step_batch/user/task_0")
            .head
    }

    /// A process's title overwrites its arguments, and is padded with NULs.
    fn slurmstepd(&mut self, job: &str, step: &str, title: &str) -> u32 {
        let pid = self.run(&format!("{job}/step_{step}/slurm"));
        self.files
            .write(&format!("/proc/{pid}/cmdline"), format!("{title}\0\0\0"));
        pid
    }
}

#[test]
fn a_job_has_its_number_and_user_on_every_kernel() {
    for kernel in KERNELS {
        let mut host = Host::new(kernel);
        let job = host.slurm_job(42);
        assert_eq!(
            describe(&host.files.once(&[]), &job.head),
            "kind=slurm_job workload=42 uid=1000 user=ann slurm_job=42",
            "{kernel:?}"
        );
    }
}

#[test]
fn the_number_of_a_job_with_a_sluid_is_in_slurmstepds_title() {
    for step in ["batch", "extern", "0"] {
        let mut host = Host::new(Kernel::V2);
        let job = host.sluid_job(SLUID);
        host.slurmstepd(&job, step, &format!("slurmstepd: [42.{step}]"));
        let exporter = host.files.start(&[]);
        let expected = format!(
            "kind=slurm_job workload=42 uid=1000 user=ann slurm_job=42 slurm_sluid={SLUID}"
        );
        let scrape = exporter.scrape();
        assert_eq!(describe(&scrape, &job), expected);
        for path in [&job, &format!("{job}/step_batch")] {
            let labels = [("id", &**path), ("slurm_job", "42"), ("slurm_sluid", SLUID)];
            assert_eq!(scrape.value(CGROUP_INFO, &labels), Some(1.0), "{path}");
        }
        host.remove(&job);
        assert_eq!(
            describe(&exporter.scrape(), &job),
            expected,
            "after its end"
        );
    }
}

#[test]
fn the_sluid_stands_in_until_the_number_is_known() {
    let mut host = Host::new(Kernel::V2);
    let job = host.sluid_job(SLUID);
    let pid = host.slurmstepd(&job, "batch", "/usr/sbin/slurmstepd");
    host.files
        .write(&format!("/proc/{pid}/environ"), "SLURM_JOB_ID=99\0");
    // A user can give any title to a task of their own.
    let task = host.run_as(&format!("{job}/step_batch/user/task_0"), 1000);
    host.files
        .write(&format!("/proc/{task}/cmdline"), "slurmstepd: [98.batch]\0");
    let exporter = host.files.start(&[]);
    let retitle = |title: &str| {
        host.files.write(&format!("/proc/{pid}/cmdline"), title);
        exporter.scrape()
    };
    for title in [
        "",
        "slurmstepd: [",
        "slurmstepd: [.batch]\0",
        "slurmstepd: [4x.batch]\0",
    ] {
        let scrape = retitle(title);
        assert_eq!(
            describe(&scrape, &job),
            format!("kind=slurm_job workload={SLUID} uid=1000 user=ann slurm_sluid={SLUID}"),
            "{title:?}"
        );
        let labels = [("id", &*job), ("slurm_job", ""), ("slurm_sluid", SLUID)];
        assert_eq!(scrape.value(CGROUP_INFO, &labels), Some(1.0), "{title:?}");
    }
    let scrape = retitle("slurmstepd: [42.batch]\0");
    assert_eq!(
        scrape.value(WORKLOAD, &[("workload", "42"), ("slurm_job", "42")]),
        Some(1.0)
    );
}

#[test]
fn unknown_numbers_are_warned_of_once() {
    let mut host = Host::new(Kernel::V2);
    for sluid in [SLUID, "sEKNKTV3WPV600"] {
        let job = host.sluid_job(sluid);
        host.slurmstepd(&job, "batch", "/usr/sbin/slurmstepd");
    }
    let mut exporter = host.files.start(&[]);
    for _ in 0..5 {
        exporter.scrape();
    }
    exporter.stop(nix::sys::signal::Signal::SIGTERM);
    let log = exporter.log().to_lowercase();
    let warnings = log
        .lines()
        .filter(|line| line.contains("warn") && line.contains("slurm"));
    assert_eq!(warnings.count(), 1, "{log}");
}

#[test]
fn only_a_job_has_the_size_of_its_cpuset() {
    for kernel in KERNELS {
        let mut host = Host::new(kernel);
        host.docker(1, "web");
        let job = host.slurm_job(42);
        let exporter = host.files.start(&[]);
        assert_eq!(
            counted(&exporter.scrape(), CPUS),
            [(&*job.head, 8.0)],
            "{kernel:?}"
        );
        for (cpus, count) in [("3", 1.0), ("0-2,5,6-7", 6.0)] {
            host.set(&job.head, |job| job.cpus = Some(cpus));
            assert_eq!(
                counted(&exporter.scrape(), CPUS),
                [(&*job.head, count)],
                "{kernel:?}"
            );
        }
        assert_eq!(
            counted(&host.files.once(&["--no-collector.limits"]), CPUS),
            []
        );
    }
}

#[test]
fn a_malformed_cpuset_is_absent_and_counted() {
    let mut host = Host::new(Kernel::V2);
    let job = host.slurm_job(42);
    host.set(&job.head, |job| job.cpus = Some("0-x"));
    let scrape = host.files.once(&[]);
    assert_eq!(
        (scrape.value(CPUS, &[]), scrape.errors()),
        (None, vec![("parse", 1.0)])
    );
}

/// Slurm removes a job's cgroup as soon as it is empty, but its steps end earlier.
#[test]
fn a_job_that_goes_before_it_is_read_has_its_usage_as_of_its_last_step() {
    let mut host = Host::new(Kernel::V2);
    let job = host.slurm_job(42);
    host.slurmstepd(&job.head, "batch", "slurmstepd: [42.batch]");
    let exporter = host.files.start(&[]);
    host.run(&job.inner);
    host.end(&job.inner);
    // A scrape would read the job. Notices are handled in order, so a later one's warning shows
    // that the step's is done.
    exporter.paused(|| {
        host.run("/later.service");
        (host.files).write("/sys/fs/cgroup/later.service/memory.max", "much\n");
    });
    exporter.wait_for_log("/later.service");
    exporter.paused(|| host.remove(&job.head));
    assert_eq!(
        counted(&exporter.scrape(), "cgstat_exited_cpu_usage_seconds"),
        [(&*job.head, 3.0)]
    );
}
