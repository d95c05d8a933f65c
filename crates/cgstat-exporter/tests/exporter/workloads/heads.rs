//! Which cgroups `cgstat_workload_info` marks, and with which labels.

use serde_json::json;

use super::*;

/// Runs a process in each cgroup. Those with a description must be the only heads.
#[track_caller]
fn assert_heads(host: &mut Host, cases: &[(&str, &str)]) -> Scrape {
    for (path, _) in cases {
        host.run(path);
    }
    let scrape = host.files.once(&[]);
    for (path, expected) in cases {
        assert_eq!(
            describe(&scrape, path),
            *expected,
            "{:?} {path}",
            host.kernel
        );
    }
    let heads = cases.iter().filter(|(_, expected)| !expected.is_empty());
    let mut heads: Vec<_> = heads.map(|(path, _)| *path).collect();
    heads.sort_unstable();
    assert_eq!(ids(&scrape, WORKLOAD), heads, "{:?}", host.kernel);
    scrape
}

#[test]
fn each_layout_has_one_head_on_every_kernel() {
    for kernel in KERNELS {
        let mut host = Host::new(kernel);
        let workloads = host.every_layout();
        let scrape = host.files.once(&[]);
        assert_eq!(
            counted(&scrape, WORKLOAD),
            on_heads(&workloads, |_| 1),
            "{kernel:?}"
        );
        assert_eq!(scrape.errors(), [], "{kernel:?}");
        assert_eq!(
            scrape.value("cgstat_exporter_unnamed_containers", &[]),
            Some(0.0)
        );
    }
}

#[test]
fn the_outermost_service_or_scope_is_a_head() {
    let in_manager = |path| format!("{ANNS_MANAGER}{path}");
    assert_heads(
        &mut Host::new(Kernel::V2),
        &[
            ("/init.scope", "kind=scope workload=init.scope"),
            ("/plain", ""),
            ("/system.slice", ""),
            ("/system.slice/boot.mount", ""),
            ("/system.slice/ssh.socket", ""),
            (
                "/system.slice/cron.service",
                "kind=service workload=cron.service",
            ),
            ("/system.slice/cron.service/inner.slice/inner.service", ""),
            ("/system.slice/cron.service/inner.scope", ""),
            (
                "/system.slice/_cpu.service",
                "kind=service workload=cpu.service",
            ),
            (
                "/system.slice/system-getty.slice/getty@tty1.service",
                "kind=service workload=getty@tty1.service",
            ),
            ("/system.slice/n1_slurmstepd.scope/system", ""),
            (
                "/user.slice/user-1000.slice/session-3.scope",
                "kind=scope workload=session-3.scope uid=1000 user=ann",
            ),
            (
                "/user.slice/user-7.slice/session-4.scope",
                "kind=scope workload=session-4.scope uid=7",
            ),
            (ANNS_MANAGER, ""),
            (
                &in_manager("/init.scope"),
                "kind=scope workload=init.scope uid=1000 user=ann",
            ),
            (
                &in_manager("/app.slice/sync.service"),
                "kind=service workload=sync.service uid=1000 user=ann",
            ),
        ],
    );
}

#[test]
fn a_guest_is_one_workload_whatever_runs_inside_it() {
    assert_heads(
        &mut Host::new(Kernel::V2),
        &[
            ("/lxc.payload.box", "kind=lxc workload=box"),
            ("/lxc.payload.box/system.slice/cron.service", ""),
            (&format!("/lxc.payload.box/docker/{}", id(1)), ""),
            ("/lxc.monitor.box", ""),
            ("/lxc/101", "kind=lxc workload=101"),
            ("/lxc/101/ns/init.scope", ""),
            ("/qemu.slice/102.scope", "kind=proxmox_vm workload=102"),
            (
                r"/machine.slice/machine-qemu\x2d3\x2dweb\x2d1.scope",
                "kind=libvirt workload=web-1",
            ),
            (
                "/machine/qemu-3-db.libvirt-qemu",
                "kind=libvirt workload=db",
            ),
            (
                r"/machine.slice/systemd-nspawn@my\x2dbox.service",
                "kind=nspawn workload=my-box",
            ),
            (
                r"/machine.slice/systemd-nspawn@my\x2dbox.service/supervisor",
                "",
            ),
            (
                r"/machine.slice/systemd-nspawn@my\x2dbox.service/payload/init.scope",
                "",
            ),
            (
                r"/machine.slice/machine-by\x2dhand.scope",
                "kind=nspawn workload=by-hand",
            ),
            (
                r"/machine.slice/machine-by\x2dhand.scope/payload/init.scope",
                "",
            ),
            ("/system.slice/builder.service", ""),
            ("/system.slice/builder.service/supervisor", ""),
            (
                "/system.slice/builder.service/payload",
                "kind=nspawn workload=builder",
            ),
            (
                "/system.slice/builder.service/payload/system.slice/cron.service",
                "",
            ),
            ("/plain/payload", ""),
        ],
    );
}

#[test]
fn a_container_is_its_named_cgroup_and_nothing_around_it() {
    let mut host = Host::new(Kernel::V2);
    let web = host.docker(1, "web");
    let second = format!("/docker/{}", id(1));
    host.create(&second);
    let crun = host.crun(2, "db");
    let member = host.in_custom_pod(3, "member");
    let scrape = assert_heads(
        &mut host,
        &[
            (&web, "kind=container workload=web"),
            (&format!("{web}/docker/{}", id(9)), ""),
            (&crun.head, "kind=container workload=db"),
            (&member.head, "kind=container workload=member"),
            (&format!("/machine.slice/crio-conmon-{}.scope", id(4)), ""),
            (
                &format!("/docker/{}", id(0xab)),
                "kind=container workload=abababababab",
            ),
        ],
    );
    let usual = [
        ("id", &*web),
        ("name", "web"),
        ("image", "shop:1"),
        ("container_label_team", "a"),
    ];
    assert_eq!(scrape.value(WORKLOAD, &usual), Some(1.0));
}

#[test]
fn a_rootless_quadlet_is_one_workload_apart_from_roots_of_that_name() {
    let mut host = Host::new(Kernel::V2);
    let roots = host.quadlet("/system.slice", 1, "web");
    let anns = host.quadlet(&format!("{ANNS_MANAGER}/app.slice"), 2, "web");
    let scrape = assert_heads(
        &mut host,
        &[
            (&roots.head, "kind=container workload=web"),
            (&anns.head, "kind=container workload=web uid=1000 user=ann"),
        ],
    );
    let service = [("id", "/system.slice/web.service"), ("unit", "web.service")];
    assert_eq!(scrape.value(CGROUP_INFO, &service), Some(1.0));
}

#[test]
fn a_service_stops_being_a_head_when_a_container_starts_inside_it() {
    let mut host = Host::new(Kernel::V2);
    host.run("/system.slice/web.service/runtime");
    let exporter = host.files.start(&[]);
    assert_eq!(
        ids(&exporter.scrape(), WORKLOAD),
        ["/system.slice/web.service"]
    );
    let quadlet = exporter.paused(|| host.quadlet("/system.slice", 1, "web"));
    assert_eq!(ids(&exporter.scrape(), WORKLOAD), [&quadlet.head]);
    for removed in [&*quadlet.head, "/system.slice/web.service"] {
        host.remove(removed);
        let scrape = exporter.scrape();
        for family in [WORKLOAD, EXITED] {
            assert_eq!(
                ids(&scrape, family),
                [&quadlet.head],
                "{family} without {removed}"
            );
        }
    }
}

#[test]
fn a_container_in_kubernetes_is_named_after_its_pod() {
    let mut host = Host::new(Kernel::V2);
    let pod = "/kubepods.slice/kubepods-pod11111111_2222_3333_4444_555555555555.slice";
    let [sandbox, web] =
        [(1, "sandbox", ""), (2, "container", "web")].map(|(number, kind, name)| {
            let annotations = json!({
                "io.kubernetes.cri.container-type": kind,
                "io.kubernetes.cri.container-name": name,
                "io.kubernetes.cri.sandbox-name": "web-0",
                "io.kubernetes.cri.sandbox-namespace": "shop",
            });
            let bundles = "/run/containerd/io.containerd.runtime.v2.task/k8s.io";
            let config = json!({"annotations": annotations}).to_string();
            host.files
                .write(&format!("{bundles}/{}/config.json", id(number)), config);
            format!("{pod}/cri-containerd-{}.scope", id(number))
        });
    assert_heads(
        &mut host,
        &[
            (pod, ""),
            (&sandbox, "kind=container workload=shop/web-0"),
            (&web, "kind=container workload=shop/web-0/web"),
        ],
    );
}

#[test]
fn a_renamed_container_is_a_renamed_workload() {
    let mut host = Host::new(Kernel::V2);
    let container = host.docker(1, "old");
    let exporter = host.files.start(&[]);
    host.docker(1, "newer");
    assert_eq!(
        describe(&exporter.scrape(), &container),
        "kind=container workload=newer"
    );
}

#[test]
fn the_mark_belongs_to_the_info_collector() {
    let mut host = Host::new(Kernel::V2);
    let crun = host.crun(1, "web");
    host.kill(&crun.inner, 1);
    let without = host.files.once(&["--no-collector.info"]);
    assert_eq!(counted(&without, WORKLOAD), []);
    assert_eq!(counted(&without, KILLS), [(&*crun.head, 1.0)]);
    let alone = host
        .files
        .once(&["--collector.disable-defaults", "--collector.info"]);
    assert_eq!(ids(&alone, WORKLOAD), [&crun.head]);
}
