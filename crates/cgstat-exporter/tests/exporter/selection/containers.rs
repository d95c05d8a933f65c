//! Containers of each runtime, by name and by label.

use super::*;

/// What people call the containers that have any series, and whether anything else has changed.
fn kept(capture: &str, flags: &str) -> String {
    let flags: Vec<_> = flags
        .split(' ')
        .map(|it| format!("--containers.{it}"))
        .collect();
    let full = capture::scrape(capture, &[]);
    let some = capture::scrape(capture, &Vec::from_iter(flags.iter().map(String::as_str)));
    let names: BTreeSet<_> = some.of_host().map(|it| it.label("name")).collect();
    let heads = full.select("cgstat_workload_info", &[("kind", "container")]);
    let (kept, gone): (Vec<_>, Vec<_>) = heads
        .into_iter()
        .partition(|it| names.contains(it.label("name")));
    let expected = full.steady(|it| {
        names.contains(it.label("name"))
            && !gone
                .iter()
                .any(|head| it.label("id").starts_with(head.label("id")))
    });
    assert_eq!(some.steady(|_| true), expected, "{capture} {flags:?}");
    let titles: BTreeSet<_> = kept.iter().map(|it| it.label("workload")).collect();
    Vec::from_iter(titles).join(" ")
}

#[test]
fn any_inclusion_keeps_a_container_and_any_exclusion_wins() {
    let service = "com.docker.compose.service";
    for capture in ["docker-v2", "podman-v2"] {
        assert_eq!(kept(capture, "include=web"), "web");
        assert_eq!(kept(capture, "include=we,eb"), "");
        assert_eq!(
            kept(capture, "include=w*b,sidecar include=other"),
            "sidecar web"
        );
        assert_eq!(kept(capture, "include=web,sidecar exclude=side*"), "web");
        assert_eq!(kept(capture, "exclude=*"), "");
    }
    for (flags, expected) in [
        (format!("include-label={service}"), "web"),
        (format!("include-label={service}=w*"), "web"),
        (format!("include-label={service}=db"), ""),
        (format!("include-label={service}="), ""),
        (
            "include-label=com.docker.* include=sidecar".into(),
            "sidecar web",
        ),
        (
            format!("include=web,sidecar exclude-label={service}=web"),
            "sidecar",
        ),
    ] {
        assert_eq!(kept("docker-v2", &flags), expected, "{flags}");
    }
}

#[test]
fn a_container_in_a_pod_is_named_by_its_namespace_pod_and_own_name() {
    let all = "shop/web-0 shop/web-0/client shop/web-0/web";
    for (flags, expected) in [
        ("include=shop/*", all),
        ("include=*/web", "shop/web-0/web"),
        ("exclude=*/client", "shop/web-0 shop/web-0/web"),
        ("include-label=io.kubernetes.pod.namespace=shop", all),
        ("exclude-label=io.kubernetes.container.name", "shop/web-0"),
        ("exclude=shop/*", ""),
    ] {
        assert_eq!(kept("cri-v2", flags), expected, "{flags}");
    }
}

#[test]
fn a_service_does_not_become_a_workload_when_its_container_is_left_out() {
    assert_eq!(kept("podman-systemd", "exclude=*"), "");
}
