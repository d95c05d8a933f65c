//! The host's own files, when they are symlinks, were saved by an editor, or are faulty.

use std::os::unix::fs::symlink;

use tempfile::TempDir;

use super::*;

const SESSION: &str = "/user.slice/user-1000.slice/session-1.scope";
const POD: &str = "/kubepods/pod11111111-2222-3333-4444-555555555555";
const PASSWD: &str = "/etc/passwd";
const OS_RELEASE: &str = "/etc/os-release";
const DAEMON_JSON: &str = "/etc/docker/daemon.json";
const SPEC_LIMIT: &str = "container_spec_memory_limit_bytes";
const SPEC_SWAP_LIMIT: &str = "container_spec_memory_swap_limit_bytes";

/// A file of the host, and the label that shows a word from it.
struct Source {
    path: &'static str,
    /// Writes a version that holds the word at the given place, below the root of the given host.
    write: fn(&Rootfs, &str, &str),
    family: &'static str,
    label: &'static str,
}

const SOURCES: [Source; 5] = [
    Source {
        path: OS_RELEASE,
        write: |host, path, word| drop(host.write(path, format!("PRETTY_NAME={word}\n"))),
        family: "cadvisor_version_info",
        label: "osVersion",
    },
    Source {
        path: PASSWD,
        write: |host, path, word| {
            drop(host.write(path, format!("{word}:x:1000:1000::/:/bin/sh\n")))
        },
        family: "cgstat_cgroup_info",
        label: "user",
    },
    Source {
        path: "/etc/machine-id",
        write: |host, path, word| drop(host.write(path, word)),
        family: "machine_memory_bytes",
        label: "machine_id",
    },
    Source {
        path: DAEMON_JSON,
        write: |host, path, word| {
            drop(host.write(path, json!({"data-root": format!("/{word}")}).to_string()))
        },
        family: LAST_SEEN,
        label: "name",
    },
    Source {
        path: "/var/log/pods",
        write: |host, path, word| {
            host.write(
                &format!("{path}/shop_{word}_11111111-2222-3333-4444-555555555555/0.log"),
                "",
            );
        },
        family: LAST_SEEN,
        label: "pod",
    },
];

impl Source {
    fn shown(&self, scrape: &Scrape) -> String {
        let mut values = values_of(scrape, self.family, self.label);
        values.dedup();
        values.join(" ")
    }
}

impl Rootfs {
    /// Has a cgroup that needs each of `SOURCES`.
    fn needing_every_source() -> Self {
        let host = Self::new();
        host.write("/proc/sys/kernel/osrelease", "6.12\n");
        host.cgroup(SESSION);
        host.cgroup(POD);
        host.cgroup(&format!("/docker/{}", id(10)));
        for word in ["inside", "outside"] {
            host.docker_config(&format!("/{word}"), word);
        }
        host
    }

    fn docker_config(&self, root: &str, name: &str) {
        let path = format!("{root}/containers/{}/config.v2.json", id(10));
        self.write(&path, json!({"Name": name}).to_string());
    }

    fn link(&self, on_host: &str, target: &str) {
        let path = self.path(on_host);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        symlink(target, path).unwrap();
    }
}

/// The kinds of error that were counted.
fn kinds(scrape: &Scrape) -> Vec<&str> {
    scrape.errors().into_iter().map(|(kind, _)| kind).collect()
}

#[test]
fn symlinks_are_resolved_below_the_root() {
    let mut wrong = Vec::new();
    for source in SOURCES {
        let (folder, name) = source.path.rsplit_once('/').unwrap();
        // The target exists twice: below the root, and where a careless reader would look.
        let outside = Rootfs::without_cgroups(TempDir::new().unwrap());
        (source.write)(&outside, name, "outside");
        let [target_folder, target] = ["", name].map(|it| outside.path(it).display().to_string());
        for (link, to) in [
            (source.path, target.clone()),
            (source.path, format!("{}{target}", [".."; 32].join("/"))),
            (folder, target_folder),
        ] {
            let host = Rootfs::needing_every_source();
            (source.write)(&host, &target, "inside");
            host.link(link, &to);
            let scrape = host.once(&[]);
            let shown = source.shown(&scrape);
            if shown != "inside" || !kinds(&scrape).is_empty() {
                wrong.push(format!(
                    "{link} -> {to}: {shown:?}, errors {:?}",
                    kinds(&scrape)
                ));
            }
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn a_symlink_loop_is_counted() {
    let found = SOURCES.map(|source| {
        let host = Rootfs::needing_every_source();
        host.link(source.path, "/loop");
        host.link("/loop", source.path);
        let scrape = host.once(&[]);
        (source.path, source.shown(&scrape), kinds(&scrape).len())
    });
    assert_eq!(found, SOURCES.map(|source| (source.path, String::new(), 1)));
}

#[test]
fn a_host_may_lack_any_of_these_files() {
    let scrape = Rootfs::needing_every_source().once(&[]);
    assert_eq!(SOURCES.map(|source| source.shown(&scrape)), [""; 5]);
    assert_eq!(scrape.errors(), []);
}

#[test]
fn an_unreadable_passwd_or_os_release_is_counted_and_not_replaced() {
    for source in SOURCES
        .iter()
        .filter(|it| [OS_RELEASE, PASSWD].contains(&it.path))
    {
        let host = Rootfs::needing_every_source();
        // Not even root can read a directory.
        fs::create_dir_all(host.path(source.path)).unwrap();
        host.write("/usr/lib/os-release", "PRETTY_NAME=fallback\n");
        let scrape = host.once(&[]);
        assert_eq!(
            (&*source.shown(&scrape), kinds(&scrape).len()),
            ("", 1),
            "{}",
            source.path
        );
        let session = [("id", SESSION), ("uid", "1000")];
        assert_eq!(scrape.value("cgstat_cgroup_info", &session), Some(1.0));
    }
}

#[test]
fn a_passwd_that_an_editor_saved_gives_the_user_and_the_home() {
    for passwd in [
        "ann:x:1000:1000::/home/ann:/bin/sh",
        "root:x:0:0::/root:/bin/sh\r\nann:x:1000:1000::/home/ann:/bin/sh\r\n",
        "\u{feff}ann:x:1000:1000::/home/ann:/bin/sh\r\n",
        "\n# a comment\nbroken\nbob:x:many:1::/:\nann:x:1000:1000::/home/ann:\n",
    ] {
        let host = Rootfs::new();
        host.write("/usr/share/passwd", passwd);
        host.link(PASSWD, "../usr/share/passwd");
        host.cgroup(&format!(
            "/user.slice/user-1000.slice/docker-{}.scope",
            id(10)
        ));
        host.docker_config("/home/ann/.local/share/docker", "web");
        let scrape = host.once(&[]);
        assert_eq!(
            values_of(&scrape, "cgstat_cgroup_info", "user"),
            ["ann"],
            "{passwd:?}"
        );
        assert_eq!(names(&scrape), ["web"], "{passwd:?}");
    }
}

#[test]
fn a_missing_or_bad_meminfo_is_counted() {
    for (meminfo, kind) in [
        (Some("MemTotal: lots\n"), "parse"),
        (Some(""), "parse"),
        (None, "read"),
    ] {
        let host = Rootfs::new();
        match meminfo {
            Some(text) => drop(host.write("/proc/meminfo", text)),
            None => fs::remove_file(host.path("/proc/meminfo")).unwrap(),
        }
        let scrape = host.once(&[]);
        assert_eq!(scrape.errors(), [(kind, 1.0)], "{meminfo:?}");
        assert_eq!(
            ["machine_scrape_error", "machine_memory_bytes", SPEC_LIMIT]
                .map(|it| scrape.value(it, &[])),
            [Some(1.0), None, None],
            "{meminfo:?}"
        );
    }
}

#[test]
fn the_machines_memory_does_not_stand_in_for_a_faulty_limit_of_the_root() {
    let (memory, swap) = (Some(f64::from(1 << 30)), Some(f64::from(1 << 20)));
    for (file, text, expected, errors) in [
        ("memory.max", "max\n", [memory, swap], 0),
        ("memory.max", "junk\n", [None, swap], 1),
        ("memory.swap.max", "junk\n", [memory, None], 1),
    ] {
        let host = Rootfs::new();
        host.write(&format!("/sys/fs/cgroup/{file}"), text);
        let scrape = host.once(&[]);
        let limits = [SPEC_LIMIT, SPEC_SWAP_LIMIT].map(|it| scrape.value(it, &[("id", "/")]));
        assert_eq!(
            (limits, kinds(&scrape).len()),
            (expected, errors),
            "{file} {text:?}"
        );
    }
}

#[track_caller]
fn assert_named_and_counted(host: &Rootfs) {
    let output = crate::support::command(&["--once", &host.flag()])
        .output()
        .unwrap();
    let [text, log] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    let scrape = Scrape::parse(&text);
    assert_eq!(
        (names(&scrape), kinds(&scrape)),
        (vec!["web"], vec!["metadata"])
    );
    assert!(!text.contains(SECRET) && !log.contains(SECRET), "{log}");
}

#[test]
fn malformed_crio_labels_are_counted_and_the_name_stays() {
    for labels in [format!("{{\"app\": \"{SECRET}"), format!("\"{SECRET}\"")] {
        let host = Rootfs::new();
        host.cgroup(&format!("{POD}/crio-{}", id(10)));
        let annotations =
            json!({"io.kubernetes.cri-o.Name": "web", "io.kubernetes.cri-o.Labels": labels});
        let path = format!(
            "/run/containers/storage/overlay-containers/{}/userdata/config.json",
            id(10)
        );
        host.write(&path, oci_config(annotations));
        assert_named_and_counted(&host);
    }
}

#[test]
fn malformed_podman_metadata_is_counted_and_the_name_stays() {
    let host = Rootfs::new();
    host.cgroup(&format!("/machine.slice/libpod-{}.scope", id(10)));
    let listed = json!([{"id": id(10), "names": ["web"], "metadata": format!("\"{SECRET}\"")}]);
    host.write(
        "/var/lib/containers/storage/overlay-containers/containers.json",
        listed.to_string(),
    );
    assert_named_and_counted(&host);
}

#[test]
fn a_malformed_daemon_json_is_counted_and_the_usual_root_is_used() {
    let host = Rootfs::new();
    host.cgroup(&format!("/docker/{}", id(10)));
    host.docker_config("/var/lib/docker", "web");
    host.write(DAEMON_JSON, r#"{"log-driver": "local"}"#);
    assert_eq!(host.once(&[]).errors(), [], "it need not name a root");
    host.write(DAEMON_JSON, format!("{{\"data-root\": \"{SECRET}"));
    assert_named_and_counted(&host);
}
