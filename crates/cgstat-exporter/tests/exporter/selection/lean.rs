//! `--metrics.preset=lean`. tests/system/test_lean.py has the queries that it must answer.

use super::*;
use crate::support::{Rootfs, Sample};

const SERVICE: &str = "container_label_com_docker_compose_service";
const KEPT: &str = "cpu_usage_seconds_total cpu_user_seconds_total cpu_system_seconds_total \
    cpu_cfs_periods_total cpu_cfs_throttled_periods_total memory_usage_bytes \
    memory_working_set_bytes memory_rss memory_cache memory_swap oom_events_total \
    fs_reads_bytes_total fs_writes_bytes_total fs_reads_total fs_writes_total \
    network_receive_bytes_total network_transmit_bytes_total spec_cpu_period spec_cpu_quota \
    spec_memory_limit_bytes start_time_seconds last_seen cgstat_workload_info machine_cpu_cores \
    machine_memory_bytes";

#[test]
fn it_is_the_full_scrape_of_the_root_pods_and_workloads_in_fewer_families() {
    let is_kept = |family: &str| {
        KEPT.split(' ')
            .any(|it| it == family.trim_start_matches("container_"))
    };
    for name in CAPTURES {
        let (mut full, lean) = (capture::scrape(name, &[]), capture::scrape(name, &[LEAN]));
        for sample in &mut full.samples {
            (sample.labels).retain(|label, _| {
                let of_compose = label.strip_prefix("container_label_com_docker_compose_");
                !label.starts_with("container_label_")
                    || matches!(
                        of_compose,
                        Some("project" | "project_working_dir" | "service")
                    )
            });
        }
        let heads = full.select("cgstat_workload_info", &[]);
        let as_cadvisor = capture::scrape(name, &["-docker_only"]);
        let root_pods_and_containers = as_cadvisor.ids();
        let stays = |sample: &Sample| {
            let id = sample.label("id");
            id.is_empty()
                || root_pods_and_containers.contains(id)
                || heads.iter().any(|it| it.label("id") == id)
        };
        let expected = full.steady(|it| is_kept(&it.name) && stays(it));
        assert_eq!(lean.steady(|_| true), expected, "{name}");
        assert!(
            3 * lean.of_host().count() <= full.of_host().count(),
            "{name}"
        );
    }
}

#[test]
fn cadvisors_flags_for_labels_add_to_it_or_override_it() {
    let host = Rootfs::new();
    let id = "1".repeat(64);
    let labels = r#"{"com.docker.compose.service": "web", "team": "a", "tier": "b"}"#;
    let record = format!(r#"{{"Name": "/web", "Config": {{"Image": "a", "Labels": {labels}}}}}"#);
    host.write(
        &format!("/var/lib/docker/containers/{id}/config.v2.json"),
        record,
    );
    host.cgroup(&format!("/docker/{id}"));
    let has = |flags: &[&str]| {
        let scrape = host.once(&[&[LEAN], flags].concat());
        let web = scrape.select("container_last_seen", &[("name", "web")])[0];
        [SERVICE, "container_label_team", "container_label_tier"]
            .map(|it| web.labels.contains_key(it))
    };
    let team = "-whitelisted_container_labels=team";
    assert_eq!(has(&[]), [true, false, false]);
    assert_eq!(has(&[team]), [true, true, false]);
    assert_eq!(
        has(&[team, "-store_container_labels=false"]),
        [false, true, false]
    );
    assert_eq!(has(&["-store_container_labels"]), [true; 3]);
    assert_eq!(
        has(&["--containers.include-label=tier=b"]),
        [true, false, false]
    );
}
