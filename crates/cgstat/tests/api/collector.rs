use cgstat::Cgroup;
use cgstat::prometheus::Collector;
use prometheus::{Registry, TextEncoder};

use crate::support::{HYBRID, Tree, V2, captured};

fn register(cgroup: Cgroup) -> impl Fn() -> Vec<String> {
    let registry = Registry::new();
    registry.register(Box::new(Collector::new(cgroup))).unwrap();
    move || {
        let text = TextEncoder::new()
            .encode_to_string(&registry.gather())
            .unwrap();
        text.lines()
            .filter(|line| !line.starts_with('#'))
            .map(String::from)
            .collect()
    }
}

#[test]
fn captures_export_their_figures() {
    // Neither has a memory or pids limit, and the hybrid kernel counted no I/O.
    for (name, usage, count) in [(V2, "2.087904", 25), (HYBRID, "2.382236417", 21)] {
        let samples = register(captured(name, "/demo"))();
        for expected in [
            &format!("cgroup_cpu_usage_seconds_total {usage}"),
            "cgroup_cpu_limit_cores 2",
            "cgroup_pids 8",
            "cgroup_read_error 0",
        ] {
            assert!(
                samples.iter().any(|sample| sample == expected),
                "{expected} is not in {samples:#?}"
            );
        }
        assert_eq!(samples.len(), count, "{samples:#?}");
    }
}

#[test]
fn each_gather_is_fresh_and_leaves_out_what_is_absent() {
    let tree = Tree::new(&[("memory.current", "5"), ("memory.max", "max")]);
    let gather = register(tree.cgroup("/"));
    assert_eq!(
        gather(),
        ["cgroup_memory_usage_bytes 5", "cgroup_read_error 0"]
    );
    tree.write("memory.current", "5x");
    tree.write("memory.max", "0");
    assert_eq!(
        gather(),
        ["cgroup_memory_limit_bytes 0", "cgroup_read_error 1"]
    );
}
