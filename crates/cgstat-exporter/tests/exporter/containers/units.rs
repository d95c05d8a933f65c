//! `cgstat_cgroup_info`.

use super::*;

const INFO: &str = "cgstat_cgroup_info";
const PASSWD: &str = "root:x:0:0::/root:/bin/sh\nann:x:1000:100::/home/ann:/bin/sh\n";

#[test]
fn units_jobs_and_guests_are_described() {
    let cases = [
        ("/system.slice", "kind=slice unit=system.slice"),
        (
            "/system.slice/cron.service",
            "kind=service slice=system.slice unit=cron.service",
        ),
        ("/system.slice/cron.service/child", ""),
        (
            "/system.slice/_cpu.service",
            "kind=service slice=system.slice unit=cpu.service",
        ),
        (
            r"/system.slice/system-a\x2db.slice/a-b@1.service",
            r"kind=service slice=system-a\x2db.slice unit=a-b@1.service",
        ),
        (
            "/user.slice/user-1000.slice/session-3.scope",
            "kind=scope slice=user-1000.slice uid=1000 unit=session-3.scope user=ann",
        ),
        (
            "/user.slice/user-7.slice",
            "kind=slice slice=user.slice uid=7 unit=user-7.slice",
        ),
        (
            "/slurm_node1/uid_1000/job_42",
            "kind=slurm_job slurm_job=42 uid=1000 user=ann",
        ),
        (
            "/slurm/uid_1000/job_42/step_batch",
            "kind=slurm_step slurm_job=42 slurm_step=batch uid=1000 user=ann",
        ),
        ("/slurm/uid_1000/job_42/step_batch/task_0", ""),
        (
            "/system.slice/n1_slurmstepd.scope/job_7/step_0",
            "kind=slurm_step slurm_job=7 slurm_step=0",
        ),
        (
            "/system.slice/slurmstepd.scope/sEKNKTV3WPV500",
            "kind=slurm_job slurm_sluid=sEKNKTV3WPV500",
        ),
        ("/system.slice/slurmstepd.scope/system", ""),
        ("/other/job_7", ""),
        ("/lxc.payload.box", "guest=box kind=lxc"),
        ("/lxc.payload.box/system.slice", ""),
        ("/lxc.monitor.box", ""),
        ("/lxc/101", "guest=101 kind=lxc"),
        ("/lxc/101/ns", ""),
        (
            "/qemu.slice/102.scope",
            "guest=102 kind=proxmox_vm slice=qemu.slice unit=102.scope",
        ),
        (
            r"/machine.slice/machine-qemu\x2d3\x2dweb\x2d1.scope",
            r"guest=web-1 kind=libvirt slice=machine.slice unit=machine-qemu\x2d3\x2dweb\x2d1.scope",
        ),
        (
            "/machine.slice/machine-nspawn.scope",
            "kind=scope slice=machine.slice unit=machine-nspawn.scope",
        ),
        ("/machine/qemu-3-db.libvirt-qemu", "guest=db kind=libvirt"),
    ];
    let host = Rootfs::new();
    host.write("/etc/passwd", PASSWD);
    for (cgroup, _) in cases {
        host.cgroup(cgroup);
    }
    let scrape = host.once(&[]);
    for (cgroup, expected) in cases {
        assert_eq!(labels(&scrape, INFO, cgroup), expected, "{cgroup}");
    }
    assert!(names(&scrape).is_empty());
}

#[test]
fn a_slurm_jobs_user_comes_from_its_tasks_once_they_have_dropped_root() {
    let host = Rootfs::new();
    host.write("/etc/passwd", PASSWD);
    let job = "/system.slice/slurmstepd.scope/job_7";
    let run = |cgroup: &str, pid: u32, uid: u32| {
        host.write(
            &format!(
                "/sys/fs/cgroup{}/cgroup.procs",
                host.cgroup(&format!("{job}/{cgroup}"))
            ),
            format!("{pid}\n"),
        );
        host.write(
            &format!("/proc/{pid}/status"),
            format!("Name:\tx\nUid:\t{uid}\t0\t0\t0\n"),
        );
    };
    run("step_extern/user/task_special", 10, 0);
    run("step_0/slurm", 11, 0);
    let exporter = host.start(&[]);
    assert_eq!(
        labels(&exporter.scrape(), INFO, job),
        "kind=slurm_job slurm_job=7"
    );
    for (uid, user) in [(0, "root"), (1000, "ann")] {
        run("step_0/user/task_0", 12, uid);
        assert_eq!(values_of(&exporter.scrape(), INFO, "user"), [user; 3]);
    }
}
