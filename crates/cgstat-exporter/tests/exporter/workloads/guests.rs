//! The traffic, units and exits of LXC and nspawn guests.

use super::kernel::HOST_NETWORK;
use super::*;

const RECEIVED: &str = "container_network_receive_bytes_total";
/// Each head, and where its first process is: in the head itself, or as deep as systemd puts it.
const GUESTS: [(&str, &str); 5] = [
    ("/lxc.payload.busybox", ""),
    ("/lxc.payload.debian", "/init.scope"),
    ("/lxc/101", "/ns/init.scope"),
    ("/machine.slice/machine-arch.scope", "/payload"),
    (
        "/machine.slice/systemd-nspawn@box.service",
        "/payload/init.scope",
    ),
];

#[test]
fn a_guest_has_the_traffic_of_its_own_network() {
    for kernel in [Kernel::V2, Kernel::Hybrid, Kernel::V1] {
        let mut host = Host::new(kernel);
        let mut expected = vec![("/", f64::from(HOST_NETWORK))];
        for (network, (head, below)) in (10..).zip(GUESTS) {
            if below.starts_with("/payload") {
                // nspawn itself stays on the host's network.
                host.run(&format!("{head}/supervisor"));
            }
            host.run_in_network(&format!("{head}{below}"), 0, network);
            expected.push((head, network.into()));
        }
        // QEMU's process shows the host's interfaces, and not its guest's.
        host.run("/qemu.slice/102.scope");
        for flags in [&[][..], &["--network.skip-shared"]] {
            assert_eq!(
                counted(&host.files.once(flags), RECEIVED),
                expected,
                "{kernel:?} {flags:?}"
            );
        }
    }
}

#[test]
fn a_guest_on_the_hosts_network_can_be_left_out() {
    let mut host = Host::new(Kernel::V2);
    for (head, below) in GUESTS {
        host.run(&format!("{head}{below}"));
    }
    assert_eq!(
        ids(&host.files.once(&[]), RECEIVED)[1..],
        GUESTS.map(|(head, _)| head)
    );
    assert_eq!(
        ids(&host.files.once(&["--network.skip-shared"]), RECEIVED),
        ["/"]
    );
}

#[test]
fn a_guests_traffic_follows_its_processes() {
    let mut host = Host::new(Kernel::V2);
    let (head, init) = ("/lxc.payload.box", "/lxc.payload.box/init.scope");
    let first = host.run_in_network(init, 0, 10);
    let exporter = host.files.start(&[]);
    let received = || exporter.scrape().value(RECEIVED, &[("id", head)]);
    assert_eq!(received(), Some(10.0));
    host.end(head);
    host.files
        .process(first, "/system.slice/has-taken-the-pid.service");
    assert_eq!(received(), None);
    host.run_in_network(init, 0, 11);
    assert_eq!(received(), Some(11.0));
}

#[test]
fn a_guest_that_is_starting_does_not_have_the_traffic_of_nspawn_itself() {
    let mut host = Host::new(Kernel::V2);
    let head = "/machine.slice/systemd-nspawn@box.service";
    host.run(head);
    let exporter = host.files.start(&[]);
    let received = || exporter.scrape().value(RECEIVED, &[("id", head)]);
    assert_eq!(received(), None);
    host.run_in_network(&format!("{head}/payload"), 0, 10);
    assert_eq!(received(), Some(10.0));
}

#[test]
fn units_inside_a_guest_do_not_pass_for_the_hosts() {
    let mut host = Host::new(Kernel::V2);
    for guest in [
        "",
        "/lxc.payload.box",
        "/machine.slice/machine-arch.scope/payload",
        "/machine.slice/systemd-nspawn@box.service/payload",
        "/system.slice/builder.service/payload",
    ] {
        host.run(&format!("{guest}/system.slice/cron.service"));
    }
    let scrape = host.files.once(&[]);
    for (unit, path) in [
        ("cron.service", "/system.slice/cron.service"),
        ("system.slice", "/system.slice"),
    ] {
        let found = scrape.select(CGROUP_INFO, &[("unit", unit)]);
        assert_eq!(
            Vec::from_iter(found.iter().map(|it| it.label("id"))),
            [path]
        );
    }
}

#[test]
fn a_guest_that_stops_cleanly_has_an_exit() {
    for kernel in KERNELS {
        let mut host = Host::new(kernel);
        let guests = GUESTS.map(|(head, below)| host.workload(head, below));
        let exporter = host.files.start(&[]);
        guests.iter().for_each(|guest| host.remove(&guest.head));
        let scrape = exporter.scrape();
        assert_eq!(
            counted(&scrape, "cgstat_exited_cpu_usage_seconds"),
            on_heads(&guests, |_| 1),
            "{kernel:?}"
        );
        assert_eq!(describe(&scrape, "/lxc/101"), "kind=lxc workload=101");
        assert_eq!(ids(&scrape, RECEIVED), ["/"]);
    }
}
