use cgstat::Cgroup;
use cgstat::prometheus::{Builder, Collector};
use prometheus::{Registry, TextEncoder};

use crate::samples::{app, pod};
use crate::support::{HYBRID, Tree, V2, captured};

fn scrape(registry: &Registry) -> String {
    TextEncoder::new()
        .encode_to_string(&registry.gather())
        .unwrap()
}

fn register(cgroup: Cgroup) -> impl Fn() -> Vec<String> {
    let registry = Registry::new();
    registry.register(Box::new(Collector::new(cgroup))).unwrap();
    move || {
        let text = scrape(&registry);
        text.lines()
            .filter(|line| !line.starts_with('#'))
            .map(String::from)
            .collect()
    }
}

#[test]
fn captures_export_their_figures() {
    // Neither has a memory or pids limit, and the hybrid kernel counted no I/O.
    for (name, usage, count) in [(V2, "2.087904", 32), (HYBRID, "2.382236417", 27)] {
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
    let all = register(tree.cgroup("/"));
    // This tree has no host of its own, so its budget is that of the machine.
    let gather = || Vec::from_iter(all().into_iter().filter(|line| !line.contains("budget")));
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

#[test]
fn a_removed_cgroup_is_a_read_error() {
    let tree = Tree::new(&[
        ("cgroup.controllers", "memory"),
        ("job/memory.current", "5"),
    ]);
    let gather = register(tree.cgroup("/job"));
    assert!(gather().contains(&"cgroup_read_error 0".into()));
    std::fs::remove_dir_all(tree.at("job")).unwrap();
    assert_eq!(gather(), ["cgroup_read_error 1"]);
}

fn add(registry: &Registry, builder: Builder) -> prometheus::Result<()> {
    registry.register(Box::new(builder.build().unwrap()))
}

#[test]
fn collectors_with_other_label_values_share_their_families() {
    let (pod, registry) = (pod(), Registry::new());
    let named = |cgroup, name| {
        Collector::builder(cgroup)
            .label("name", name)
            .label("app", "x")
    };
    add(&registry, named(app(&pod), "a\"\\\n} 1")).unwrap();
    add(
        &registry,
        named(app(&pod).parent().unwrap().unwrap(), "pod"),
    )
    .unwrap();
    let text = scrape(&registry);
    let family = r#"
# TYPE cgroup_cpu_quota_periods_total counter
cgroup_cpu_quota_periods_total{app="x",levels_up="0",name="pod"} 10
cgroup_cpu_quota_periods_total{app="x",levels_up="1",name="a\"\\\n} 1"} 10
# HELP"#;
    assert!(text.contains(family), "{text}");
    assert_eq!(text.matches("# TYPE cgroup_read_error gauge").count(), 1);
    let again = add(&registry, named(app(&pod), "pod"));
    assert!(matches!(again, Err(prometheus::Error::AlreadyReg)));
}

#[test]
fn collectors_with_other_prefixes_share_a_registry() {
    let (pod, registry) = (pod(), Registry::new());
    for prefix in ["", "web", "db_"] {
        add(&registry, Collector::builder(app(&pod)).prefix(prefix)).unwrap();
    }
    let text = scrape(&registry);
    for prefix in ["", "web_", "db_"] {
        let own = text.lines().filter_map(|line| line.strip_prefix(prefix));
        let own = Vec::from_iter(own.filter(|line| line.starts_with("cgroup_")));
        assert_eq!(own.len(), cgstat::samples::read(&app(&pod)).len(), "{text}");
        assert!(own.contains(&"cgroup_budget_cpu_cores 0.2"));
    }
}

#[test]
fn collectors_with_similar_labels_are_not_taken_for_duplicates() {
    let (pod, registry) = (pod(), Registry::new());
    let cgroup = app(&pod);
    let refused = (0..1000).filter(|job| {
        let builder = Collector::builder(cgroup.clone()).label("job_id", job.to_string());
        add(&registry, builder).is_err()
    });
    assert_eq!(Vec::from_iter(refused), [0; 0]);
}

#[test]
fn a_bad_name_is_refused_with_its_cause() {
    let pod = pod();
    let builder = || Collector::builder(app(&pod));
    let only = "it may have only ASCII letters, digits and underscores";
    for (builder, name, cause) in [
        (builder().prefix("my-app"), r#"prefix "my-app""#, only),
        (
            builder().prefix("9a"),
            r#"prefix "9a""#,
            "it starts with a digit",
        ),
        (builder().label("é\n", ""), r#"label name "é\n""#, only),
        (builder().label("", "a"), r#"label name """#, "it is empty"),
        (
            builder().label("a", "1").label("a", "2"),
            r#"label name "a""#,
            "it is given twice",
        ),
        (
            builder().label("__name__", "a"),
            r#"label name "__name__""#,
            "Prometheus reserves names that start with two underscores",
        ),
        (
            builder().label("levels_up", "1"),
            r#"label name "levels_up""#,
            "some of the collector's metrics have it already",
        ),
    ] {
        let error = builder.build().unwrap_err();
        assert_eq!(error.to_string(), format!("invalid {name}: {cause}"));
    }
}
