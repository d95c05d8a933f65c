//! Roots that a configuration file or a daemon's arguments name.

use super::*;
use crate::support::bolt::Bolt;

const MOVED: &str = r#"{"data-root": "/srv/engine"}"#;

#[test]
fn daemon_json_is_read_as_dockerd_reads_it() {
    let host = Machine::new();
    host.docker("/srv/engine", 10, "web");
    let marked = format!("\u{feff}{MOVED}\r\n");
    let utf16 = |bytes: fn(u16) -> [u8; 2]| marked.encode_utf16().flat_map(bytes).collect();
    for text in [
        marked.clone().into_bytes(),
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
        br#"{"data-root": "/old", "data-root": "/srv/engine/", "exec-opts": null}"#.into(),
        br#"{"graph": "/srv/engine", "data-root": ""}"#.into(),
    ] {
        host.write("/etc/docker/daemon.json", &text);
        let (scrape, log) = host.once_with_log(&[]);
        assert_eq!((running(&scrape), &*log), (vec!["web"], ""), "{text:?}");
    }
}

#[test]
fn broken_settings_are_named_and_cost_nothing_else() {
    for file in [
        "/etc/docker/daemon.json",
        "/etc/containers/storage.conf",
        "/etc/containerd/config.toml",
    ] {
        let host = Machine::new();
        host.docker("/var/lib/docker", 10, "a");
        host.podman("/var/lib/containers/storage", 20, "b");
        host.containerd("/run/containerd", 30, "c");
        host.write(file, "\n{secret = [");
        let (scrape, log) = host.once_with_log(&[]);
        assert_eq!(running(&scrape), ["a", "b", "c"]);
        let cause = format!("{file}: incomplete or not in the expected format at line 2");
        assert!(log.contains(&cause) && !log.contains("secret"), "{log}");
    }
}

#[test]
fn dockerds_arguments_lead_to_its_root() {
    for arguments in [
        "--data-root /srv/engine",
        "-H fd:// --data-root=/srv/engine",
        "-g /srv/engine",
        "--graph=/srv/engine",
        "--config-file /var/packages/ContainerManager/etc/dockerd.json",
    ] {
        let host = Machine::new();
        host.write("/var/packages/ContainerManager/etc/dockerd.json", MOVED);
        host.program(400, 0, &format!("/usr/bin/dockerd {arguments}"));
        host.in_docker("/srv/engine", 10, "job", false);
        assert_eq!(stopped(&host.once(&[])), ["job"], "{arguments}");
    }
}

#[test]
fn a_pid_file_leads_to_the_daemon_unless_another_program_has_that_pid() {
    let host = Machine::new();
    host.docker("/srv/engine", 10, "web");
    host.write("/var/run/docker.pid", "400");
    host.write("/proc/400/cmdline", "dockerd\0--data-root\0/srv/engine\0");
    assert_eq!(running(&host.once(&[])), ["web"]);
    host.write("/proc/400/cmdline", "backup\0--data-root\0/srv/engine\0");
    assert_eq!(running(&host.once(&[])), [""; 0]);
}

#[test]
fn dockerds_arguments_say_where_a_stopped_container_would_run() {
    let host = Machine::new();
    host.in_docker("/var/lib/docker", 10, "job", false);
    for (arguments, parent) in [
        ("", "/docker"),
        ("--exec-opt native.cgroupdriver=systemd", "/system.slice"),
        (
            "--exec-opt=a=b --exec-opt=native.cgroupdriver=systemd",
            "/system.slice",
        ),
        ("--cgroup-parent=/ci", "/ci"),
    ] {
        host.program(400, 0, &format!("dockerd {arguments}"));
        let with = |flag| stopped(&host.once(&[&format!("{flag}={parent}")])).len();
        assert_eq!(
            [with("--cgroup.include"), with("--cgroup.exclude")],
            [1, 0],
            "{arguments}"
        );
    }
}

#[test]
fn an_abandoned_root_counts_only_while_a_container_runs_from_it() {
    let host = Machine::new();
    host.write("/etc/docker/daemon.json", MOVED);
    host.in_docker("/srv/engine", 10, "job", false);
    host.in_docker("/var/lib/docker", 20, "ancient", false);
    host.scope("/system.slice", "docker", 30);
    assert_eq!(stopped(&host.once(&[])), ["job"]);
    host.in_docker("/var/lib/docker", 30, "web", true);
    assert_eq!(running(&host.once(&[])), ["web"]);
}

#[test]
fn a_daemon_of_a_container_a_guest_or_a_user_is_not_the_systems() {
    let host = Machine::new();
    host.in_docker("/var/lib/docker", 10, "job", false);
    host.in_docker("/inner", 20, "impostor", false);
    for (pid, uid) in [(400, 0), (401, 0), (402, user() + 1)] {
        host.program(pid, uid, "dockerd --data-root /inner");
    }
    host.status(400, 0, 1, 1);
    host.process(401, &format!("/docker/{}", id(30)));
    let (scrape, log) = host.once_with_log(&[]);
    assert_eq!((stopped(&scrape), &*log), (vec!["job"], ""));
}

#[test]
fn storage_conf_is_read_with_its_drop_ins() {
    let conf = |root: &str| format!("\u{feff}[storage]\r\ngraphroot = \"{root}\" # moved\r\n");
    for files in [
        &["/usr/share/containers/storage.conf"][..],
        &[
            "/usr/share/containers/storage.conf",
            "/etc/containers/storage.conf",
        ],
        &[
            "/etc/containers/storage.conf",
            "/usr/share/containers/storage.conf.d/1.conf",
        ],
        &[
            "/etc/containers/storage.conf.d/1.conf",
            "/etc/containers/storage.rootful.conf.d/2.conf",
        ],
    ] {
        let host = Machine::new();
        for file in files {
            host.write(file, conf("/overridden"));
        }
        host.write(files.last().unwrap(), conf("/srv/$UID/pods"));
        host.podman("/srv/0/pods", 10, "web");
        host.crio("/srv/0/pods", 20, "k8s");
        assert_eq!(running(&host.once(&[])), ["k8s", "web"], "{files:?}");
    }
}

#[test]
fn a_moved_run_root_has_the_pid_files() {
    let host = Machine::new();
    host.write(
        "/etc/containers/storage.conf",
        "storage.runroot = '/run/pods'",
    );
    host.process(10, &host.podman("/var/lib/containers/storage", 10, "web"));
    let userdata = format!("overlay-containers/{}/userdata", id(10));
    host.write(&format!("/run/pods/{userdata}/pidfile"), "10");
    let own_network = r#"{"linux": {"namespaces": [{"type": "network"}]}}"#;
    host.write(
        &format!("/var/lib/containers/storage/{userdata}/config.json"),
        own_network,
    );
    let scrape = host.once(&[]);
    assert_eq!(
        names_in(&scrape, "container_network_receive_bytes_total"),
        ["web"]
    );
}

#[test]
fn crio_has_settings_of_its_own() {
    for (file, text, command) in [
        ("/etc/crio/crio.conf", "[crio]\nroot = '/srv/crio'", "crio"),
        (
            "/etc/crio/crio.conf.d/10-root",
            "[crio]\nrunroot = '/srv/crio'",
            "crio",
        ),
        (
            "/opt/crio.conf",
            "[crio]\nroot = '/srv/crio'",
            "crio -c /opt/crio.conf",
        ),
        (
            "/etc/crio/crio.conf",
            "[crio]\nroot = '/old'",
            "crio --root=/srv/crio",
        ),
    ] {
        let host = Machine::new();
        host.write(file, text);
        host.program(400, 0, command);
        host.crio("/srv/crio", 10, "web");
        assert_eq!(running(&host.once(&[])), ["web"], "{file} {command}");
    }
}

#[test]
fn containerds_state_is_found_by_its_settings() {
    const STATE: &str = "version = 2\nstate = '/run/moved'\n";
    for (command, file, text, state) in [
        ("", "/etc/containerd/config.toml", STATE, "/run/moved"),
        (
            "",
            "/etc/containerd/config.toml",
            "imports = ['conf.d/*.toml']",
            "/run/moved",
        ),
        (
            "containerd -c /opt/c.toml",
            "/opt/c.toml",
            STATE,
            "/run/moved",
        ),
        (
            "containerd --state=/run/flag",
            "/etc/containerd/config.toml",
            STATE,
            "/run/flag",
        ),
        (
            "dockerd --exec-root /run/d",
            "/none",
            "",
            "/run/d/containerd/daemon",
        ),
        ("", "/none", "", "/run/docker/containerd/daemon"),
    ] {
        let host = Machine::new();
        host.write("/etc/containerd/conf.d/state.toml", STATE);
        host.write(file, text);
        host.program(400, 0, command);
        host.containerd(state, 10, "web");
        assert_eq!(running(&host.once(&[])), ["web"], "{command} {text}");
    }
}

#[test]
fn containerds_database_is_found_by_its_settings() {
    for (command, config, root) in [
        ("", "root = '/srv/c'", "/srv/c"),
        (
            "containerd --root /srv/flag",
            "root = '/srv/c'",
            "/srv/flag",
        ),
        ("dockerd --data-root /srv/d", "", "/srv/d/containerd/daemon"),
        ("", "", "/var/lib/rancher/k3s/agent/containerd"),
    ] {
        let host = Machine::new();
        host.write("/etc/containerd/config.toml", config);
        host.program(400, 0, command);
        host.containerd("/run/containerd", 10, "web");
        let key = ["v1", "default", "containers", &id(10), "image"];
        host.write(
            &format!("{root}/io.containerd.metadata.v1.bolt/meta.db"),
            Bolt::default().put(&key, "shop:1").bytes(),
        );
        let scrape = host.once(&[]);
        assert_eq!(
            scrape
                .select("container_last_seen", &[("image", "shop:1")])
                .len(),
            1,
            "{root}"
        );
    }
}
