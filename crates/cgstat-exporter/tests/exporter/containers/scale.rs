//! Inputs that can grow, at ten times a size.

use super::*;

#[test]
fn a_jobs_user_is_not_asked_of_every_step() {
    let [few, many] = [10, 100].map(|steps| {
        let host = Rootfs::new();
        // A job of root's is asked again on each scrape, since its tasks may yet become a user's.
        let status = format!("Uid:\t0\t0\t0\t0\n{}", "Padding:\t0\n".repeat(100));
        host.write("/proc/7/status", status);
        for step in 0..steps {
            let task = format!("/system.slice/slurmstepd.scope/job_1/step_{step}/user/task_0");
            host.write(
                &format!("/sys/fs/cgroup{}/cgroup.procs", host.cgroup(&task)),
                "7\n",
            );
        }
        let exporter = host.start(&["--no-collector.exits"]);
        let before = exporter.bytes_read();
        let scrape = exporter.scrape();
        let owned = scrape.select("cgstat_cgroup_info", &[("uid", "0")]);
        assert_eq!(owned.len(), steps + 1);
        exporter.bytes_read() - before
    });
    assert!(many < few * 4, "{few} and {many} bytes");
}
