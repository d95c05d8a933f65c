//! Compares labels, traffic, times and machine facts with what cAdvisor served for the same files.

use std::collections::BTreeMap;
use std::process::Command;

use tempfile::TempDir;

use super::podman::create_database;
use super::*;
use crate::support::capture::scrape;
use crate::support::fixture;

type Series = BTreeMap<(String, BTreeMap<String, String>), f64>;

/// The capture's samples come without the type declarations that a whole scrape has.
fn cadvisor(capture: &str, families: &[&str]) -> Scrape {
    let text = fs::read_to_string(fixture(&format!("{capture}/cadvisor.prom"))).unwrap();
    let mut declared = String::new();
    for family in families {
        declared += &format!("# TYPE {family} gauge\n");
        let lines = text
            .lines()
            .filter(|line| line.split(['{', ' ']).next() == Some(family));
        declared.extend(lines.flat_map(|line| [line, "\n"]));
    }
    Scrape::parse(&declared)
}

fn series(scrape: &Scrape, families: &[&str]) -> Series {
    let samples = families
        .iter()
        .flat_map(|family| scrape.select(family, &[]));
    samples
        .map(|sample| ((sample.name.clone(), sample.labels.clone()), sample.value))
        .collect()
}

const CREATED: &str = "container_creation_time_seconds";
const NETWORK: [&str; 8] = [
    RECEIVED,
    "container_network_receive_packets_total",
    "container_network_receive_errors_total",
    "container_network_receive_packets_dropped_total",
    "container_network_transmit_bytes_total",
    "container_network_transmit_packets_total",
    "container_network_transmit_errors_total",
    "container_network_transmit_packets_dropped_total",
];

/// `times` are the time families that the runtime's files give. `adapt` turns the labels that
/// cAdvisor has into those expected here.
fn assert_like_cadvisor(
    capture: &str,
    ours: &Scrape,
    times: &[&str],
    adapt: impl Fn(&mut BTreeMap<String, String>),
) {
    let families = [&[LAST_SEEN], times, &NETWORK].concat();
    let comparable = |series: Series| -> Series {
        let keep = |((family, labels), value): ((String, BTreeMap<_, _>), f64)| match labels
            .contains_key("name")
        {
            // The capture was taken at another time.
            _ if family == LAST_SEEN => Some(((family, labels), 0.0)),
            // It keeps neither the times of cgroups nor the host's `/proc/1`.
            false => None,
            true => Some(((family, labels), value)),
        };
        series.into_iter().filter_map(keep).collect()
    };
    let mut theirs = cadvisor(capture, &families);
    theirs
        .samples
        .iter_mut()
        .for_each(|sample| adapt(&mut sample.labels));
    let expected = comparable(series(&theirs, &families));
    assert!(expected.keys().any(|(family, _)| family == RECEIVED));
    assert_eq!(comparable(series(ours, &families)), expected);
    assert_eq!(ours.value(UNNAMED, &[]), Some(0.0));
    assert!(
        ours.select("cgstat_exporter_errors_total", &[])
            .iter()
            .all(|count| count.value == 0.0)
    );
    assert!(!ours.text.contains(SECRET));
}

#[test]
fn docker_equals_cadvisor() {
    let ours = scrape("docker-v2", &[]);
    assert_like_cadvisor(
        "docker-v2",
        &ours,
        &[CREATED, "container_start_time_seconds"],
        |_| {},
    );
    let exit_code = |name| ours.value("cgstat_container_exit_code", &[("name", name)]);
    assert_eq!(
        ["exited", "oom", "web"].map(exit_code),
        [Some(3.0), Some(137.0), None]
    );
}

#[test]
#[cfg_attr(not(feature = "podman-labels"), ignore = "needs the feature")]
fn podman_equals_cadvisor() {
    // The capture lacks Podman's database, so a copy gets one with the labels that were set.
    let copy = Rootfs::without_cgroups(TempDir::new().unwrap());
    let copied = Command::new("cp")
        .arg("-r")
        .arg(fixture("podman-v2/root/."))
        .arg(copy.path(""))
        .status();
    assert!(copied.unwrap().success());
    let compose = json!({"com.docker.compose.project": "shop", "com.docker.compose.service": "web", "com.docker.compose.container-number": "1"});
    create_database(
        &copy,
        &[
            (
                "f89619ab99bda7d9c86b1bd930083ec0f7204c0a601036c2b21f429f8cc12002",
                compose,
            ),
            (
                "f8cf3faaf52b4913f666aeb94ce7899f966b56770d8e0e4755c89211bda1103e",
                json!({"io.buildah.version": "1.39.3"}),
            ),
        ],
    );
    // The start time is that of the PID file, which a capture does not keep.
    let ours = copy.once(&[]);
    assert_like_cadvisor("podman-v2", &ours, &[], |_| {});
    // The creation time is that of the container's storage, which Podman makes a moment later.
    let theirs = cadvisor("podman-v2", &[CREATED]);
    for name in names(&ours) {
        let [ours, theirs] =
            [&ours, &theirs].map(|scrape| scrape.value(CREATED, &[("name", name)]).unwrap());
        assert!((0.0..=1.0).contains(&(ours - theirs)), "{name}");
    }
}

#[test]
fn containerd_equals_cadvisor_with_kubelets_labels() {
    // containerd's files hold no times, so those of the cgroups are used.
    assert_like_cadvisor("cri-v2", &scrape("cri-v2", &[]), &[], |labels| {
        // A pod's own labels are only in containerd's database.
        labels.remove("container_label_app");
        // containerd 1 does not record the image of a sandbox.
        if let Some(image) = labels
            .get_mut("image")
            .filter(|image| image.contains("pause"))
        {
            *image = "pause".into();
        }
        // kubelet adds these; cAdvisor on its own does not.
        if labels["id"].contains("/pod") {
            labels.extend([
                ("pod".into(), "web-0".into()),
                ("namespace".into(), "shop".into()),
            ]);
        }
        if let Some(name) = labels
            .get("container_label_io_kubernetes_container_name")
            .cloned()
        {
            labels.insert("container".into(), name);
        }
    });
}

#[test]
fn the_machine_and_its_network_equal_cadvisor() {
    // Left out on purpose: books and drawers (s390x only) and persistent memory, which were all 0.
    let machine = [
        "machine_cpu_cores",
        "machine_cpu_physical_cores",
        "machine_cpu_sockets",
        "machine_memory_bytes",
        "machine_swap_bytes",
        "machine_scrape_error",
    ];
    let families = [&machine[..], &NETWORK].concat();
    for capture in ["v2-linux-6.12", "hybrid-linux-6.1"] {
        let (ours, theirs) = (scrape(capture, &[]), cadvisor(capture, &families));
        assert!(theirs.samples.len() >= machine.len());
        assert_eq!(series(&ours, &families), series(&theirs, &families));
        // The capture has no os-release.
        let version = "cadvisor_version_info";
        assert_eq!(
            values_of(&ours, version, "kernelVersion"),
            values_of(&cadvisor(capture, &[version]), version, "kernelVersion")
        );
    }
}

#[test]
fn shared_networks_can_be_left_out() {
    for (capture, owners) in [
        ("docker-v2", &["client", "web", "writer"][..]),
        (
            "podman-v2",
            &["5c3c053e0ac4-infra", "client", "web", "writer"],
        ),
    ] {
        assert_eq!(
            values_of(
                &scrape(capture, &["--network.skip-shared"]),
                RECEIVED,
                "name"
            ),
            owners
        );
    }
}
