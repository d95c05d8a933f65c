//! The page at `/`, as it is served.

use std::fs;

use base64::prelude::{BASE64_STANDARD, Engine};
use sha2::{Digest, Sha256};

use crate::support::{Exporter, Tree, fixture};

fn between<'a>(text: &'a str, start: &str, end: &str) -> &'a str {
    let (_, rest) = text.split_once(start).unwrap();
    rest.split_once(end).unwrap().0
}

#[test]
fn the_policy_allows_its_own_script_and_nothing_from_elsewhere() {
    let tree = Tree::small();
    let answer = Exporter::start(&[&tree.flag()]).get("/");
    let page = answer.text();
    let script = between(&page, "<script>", "</script>");
    let hash = BASE64_STANDARD.encode(Sha256::digest(script.as_bytes()));
    assert_eq!(
        answer.header("content-security-policy").unwrap(),
        format!(
            "default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{hash}'; connect-src 'self'"
        )
    );
    assert!(page.len() < 16 << 10, "{} bytes", page.len());
}

#[test]
fn the_first_page_has_rates_and_a_kill_is_dated_by_the_scrape_before_it() {
    let tree = Tree::small();
    let events = tree.add("app").join("memory.events");
    fs::write(&events, "oom_kill 0\n").unwrap();
    let exporter = Exporter::start(&[&tree.flag()]);
    exporter.scrape();
    fs::write(&events, "oom_kill 2\n").unwrap();
    let page = exporter.get("/").text();
    // It has used a second in all, and nothing of late.
    assert!(page.contains(">/app<td data-n=0>0.00<"), "{page}");
    let finding = between(&page, "<li class=\"alarm\">", "</li>");
    let start = "<b>OOM kill</b> <bdi>/app</bdi> <span>2 processes killed in the last ";
    assert!(finding.starts_with(start), "{finding}");
}

#[test]
fn looking_at_it_changes_no_series_of_a_cgroup() {
    let root = fixture("podman-systemd/root");
    let exporter = Exporter::start(&["--path.rootfs", &root, "--no-collector.disk"]);
    let series = || {
        let text = exporter.get("/metrics").text();
        let is_still = |line: &&str| line.contains("{id=") && !line.contains("_last_seen{");
        let is_of_host = |line: &&str| line.starts_with("container_fs_") && line.contains("\"/\"");
        let lines = text.lines().filter(|it| is_still(it) && !is_of_host(it));
        Vec::from_iter(lines.map(String::from))
    };
    let before = series();
    assert!(before.len() > 100);
    for _ in 0..3 {
        assert!(exporter.get("/").text().contains("<b>OOM kill</b>"));
    }
    assert_eq!(series(), before);
}
