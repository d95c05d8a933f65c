use std::time::Duration;

use std::path::Path;

use super::cadvisor::{ABSENT_GROUPS, RULES, Treatment};
use super::*;
use crate::metrics::{Collector, Contents};

fn parse_line(line: &str) -> Result<Invocation, Error> {
    parse(
        line.split_whitespace()
            .map(|word| word.replace('␣', " ").into()),
    )
}

fn serving(line: &str) -> (Config, serve::Options) {
    match parse_line(line).unwrap().action {
        Action::Serve(config, options) => (*config, options),
        other => panic!("{other:?}"),
    }
}

fn error(line: &str) -> String {
    parse_line(line).unwrap_err().to_string()
}

/// The collectors that differ from the default, as `+on -off`.
fn switched(line: &str) -> String {
    let collectors = serving(line).0.collectors;
    let changed = Collector::ALL
        .iter()
        .filter(|&&it| collectors.has(it) != it.is_on_by_default());
    let sign = |it: &Collector| if it.is_on_by_default() { '-' } else { '+' };
    changed
        .map(|it| format!("{}{}", sign(it), it.name()))
        .collect::<Vec<_>>()
        .join(" ")
}

/// The families that are exported, without their prefixes, and then the warnings.
fn chosen(line: &str) -> (Vec<&'static str>, String) {
    let (config, _) = serving(line);
    let families = Contents::new(config.collectors, config.families).families();
    let names = families.iter().map(|it| it.definition().name);
    let names = names.map(|it| it.split_once('_').unwrap().1).collect();
    (names, parse_line(line).unwrap().warnings.join("\n"))
}

fn addresses(texts: &[&str]) -> Listen {
    Listen::Addresses(texts.iter().map(|text| text.parse().unwrap()).collect())
}

/// Deployments rely on these. Add to the lists, and never take from them.
#[test]
fn flags_are_pinned() {
    let own = "once top healthcheck generate web.listen-address web.systemd-socket web.telemetry-path \
        web.config.file web.max-connections path.rootfs path.cgroupfs path.docker path.containerd \
        path.containers-storage path.containers-runroot docker.host peaks.interval peaks.window \
        cgroup.include cgroup.exclude \
        cgroup.max-depth cgroup.max-count containers.include containers.include-label \
        containers.exclude containers.exclude-label containers.max-stopped network.skip-shared collector.disable-defaults \
        metrics.preset metrics.include metrics.exclude \
        max-held-files max-watches disk.cpu-percent log.level log.format";
    let collectors = "cpu memory memory_detail oom_event diskIO pressure pids network spec limits \
        info health exits machine filesystem disk percpu process hugetlb memory_numa peaks";
    let switches = collectors
        .split(' ')
        .map(|it| format!(" collector.{it} no-collector.{it}"));
    let expected = own.to_owned() + &switches.collect::<String>();

    let command = command();
    let found: Vec<_> = command
        .get_arguments()
        .filter_map(clap::Arg::get_long)
        .collect();
    assert_eq!(found, expected.split(' ').collect::<Vec<_>>());
    command.debug_assert();
}

#[test]
fn the_examples_of_the_manual_are_accepted_without_a_warning() {
    for (_, arguments) in manual::EXAMPLES {
        let invocation = parse_line(&arguments.replace('\'', "")).expect(arguments);
        assert_eq!(invocation.warnings, [""; 0], "{arguments}");
    }
}

#[test]
fn no_flags_give_the_defaults() {
    let (config, web) = serving("");
    assert_eq!(format!("{config:?}"), format!("{:?}", Config::default()));
    assert_eq!(
        (web.listen, &*web.metrics_path),
        (addresses(&[":8080"]), "/metrics")
    );
}

#[test]
fn own_flags_reach_their_fields() {
    let (config, web) = serving(
        "--path.rootfs /r --path.cgroupfs=/c --path.docker /d --path.containerd /e \
         --path.containers-storage /s --path.containers-runroot /u --network.skip-shared \
         --cgroup.include /a --cgroup.include /b/* --cgroup.exclude /a/x --cgroup.max-depth 9 \
         --cgroup.max-depth 3 --cgroup.max-count 4 --disk.cpu-percent 1.5 --max-held-files 5 -max-watches 0 \
         --web.listen-address a:1 --web.listen-address [::1]:2 --web.max-connections 7 \
         --web.config.file web.yml --docker.host tcp://p:1 --peaks.interval 250ms --peaks.window 2m",
    );
    let expected = Config {
        families: Default::default(),
        rootfs: Some("/r".into()),
        cgroupfs: Some("/c".into()),
        collectors: Collectors::default(),
        selection: Selection {
            include: vec!["/a".into(), "/b/*".into()],
            exclude: vec!["/a/x".into()],
            max_depth: Some(3),
            max_cgroups: 4,
            ..Selection::default()
        },
        runtimes: runtimes::Options {
            docker_root: Some("/d".into()),
            containerd_state: Some("/e".into()),
            containers_storage: Some("/s".into()),
            containers_runroot: Some("/u".into()),
            daemon: "tcp://p:1".parse().ok(),
            skip_shared_networks: true,
            ..runtimes::Options::default()
        },
        max_held_files: Some(5),
        max_watches: Some(0),
        disk_budget: "1.5".parse().unwrap(),
        pace: Pace::new(Duration::from_millis(250), Duration::from_secs(120)).unwrap(),
    };
    assert_eq!(format!("{config:?}"), format!("{expected:?}"));
    assert_eq!(web.listen, addresses(&["a:1", "[::1]:2"]));
    assert_eq!(
        (web.max_connections, web.access_file),
        (7, Some("web.yml".into()))
    );
}

#[test]
fn cadvisor_flags_reach_their_fields() {
    let (config, web) = serving(
        "-docker_only --disable_root_cgroup_stats=T -raw_cgroup_prefix_whitelist /a,/b \
         --store_container_labels=false -whitelisted_container_labels=x,␣y␣, -docker_root=/d \
         -listen_ip ::1 --port=1 -port 2 -prometheus_endpoint /m -url_base_prefix=/p/",
    );
    let Config {
        selection,
        runtimes,
        ..
    } = config;
    assert!(selection.containers_only && selection.skip_root && !runtimes.all_labels);
    assert_eq!(selection.plain_prefixes, ["/a", "/b"]);
    assert_eq!(runtimes.allowed_labels, ["x", "y"]);
    assert_eq!(runtimes.docker_fallback_root, Some("/d".into()));
    assert_eq!(web.listen, addresses(&["[::1]:2"]));
    assert_eq!((&*web.path_prefix, &*web.metrics_path), ("/p", "/m"));

    assert!(
        !serving("-docker_only -docker_only=0")
            .0
            .selection
            .containers_only
    );
    assert_eq!(serving("-port=9").1.listen, addresses(&[":9"]));
    assert_eq!(
        serving("-listen_ip=10.0.0.1").1.listen,
        addresses(&["10.0.0.1:8080"])
    );
}

#[test]
fn collectors_follow_both_kinds_of_flag() {
    for (line, expected) in [
        ("--no-collector.cpu --collector.percpu", "-cpu +percpu"),
        ("--no-collector.cpu --collector.cpu", ""),
        ("--collector.percpu --no-collector.percpu", ""),
        ("-enable_metrics=", ""),
        (
            "-disable_metrics=",
            "+percpu +process +hugetlb +memory_numa",
        ),
        (
            "-disable_metrics=percpu,sched,tcp,disk,accelerator,hugetlb,process,memory",
            "-memory -memory_detail -filesystem -disk +memory_numa",
        ),
        (
            "-enable_metrics=cpu,memory,process -disable_metrics=cpu --collector.network",
            "-oom_event -diskIO -pressure -filesystem -disk +process",
        ),
    ] {
        assert_eq!(switched(line), expected, "{line}");
    }
    let mut expected = Collectors::NONE;
    for collector in [Collector::Cpu, Collector::Process, Collector::Pids] {
        expected.set(collector, true);
    }
    let line = "--collector.cpu --collector.disable-defaults -enable_metrics=process";
    assert_eq!(serving(line).0.collectors, expected);
}

#[test]
fn one_notice_names_what_is_ignored_without_values() {
    let line = "-v 2 --v=3 -logtostderr -max_procs -1 -storage_driver_password=secret \
        -storage_driver= -docker-tls=false -enable_metrics=cpu,tcp";
    assert_eq!(
        parse_line(line).unwrap().notice.unwrap(),
        "these cAdvisor flags have no effect here: -v -logtostderr -max_procs \
         -storage_driver_password -storage_driver -docker-tls -enable_metrics=tcp"
    );
    assert_eq!(
        parse_line("-docker_only -disable_metrics=tcp")
            .unwrap()
            .notice,
        None
    );
}

#[test]
fn a_flag_that_asks_for_protection_is_never_ignored() {
    let protective = [
        "tls",
        "ssl",
        "secure",
        "cert",
        "_key",
        "auth_file",
        "digest_file",
    ];
    let flags = RULES.iter().flat_map(cadvisor::Rule::flags);
    let flags = flags.filter(|(name, _)| protective.iter().any(|word| name.contains(word)));
    let refused = flags.inspect(|(name, _)| {
        assert!(error(&format!("-{name}=true")).starts_with(&format!("-{name}: not supported")));
    });
    assert_eq!(refused.count(), 13);
    for other_way in ["--web.listen-address=:1", "--web.systemd-socket"] {
        assert!(error(&format!("-listen_ip=127.0.0.1 {other_way}")).contains("one way only"));
    }
}

#[test]
fn bad_values_are_named() {
    for (line, expected) in [
        ("-port", "-port needs a value"),
        ("-port=http", "-port: expected a port number"),
        ("-docker_only=yes", "expected true or false, found \"yes\""),
        ("-docker_only false", "unexpected argument 'false'"),
        ("-disable_metrics=dsik", "no group is called \"dsik\""),
        ("-url_base_prefix=a", "starting with a slash"),
        (
            "--web.telemetry-path=/healthz",
            "belongs to the health check",
        ),
        ("--web.listen-address=8080", "expected :PORT"),
        ("--web.config.file=", "--web.config.file"),
        ("--web.max-connections=0", "--web.max-connections"),
        (
            "--cgroup.include=system.slice",
            "a path from the root cgroup",
        ),
        ("--once --healthcheck", "cannot be used with"),
    ] {
        let error = error(line);
        assert!(
            error.contains(expected) && !error.contains('\n'),
            "{line}: {error}"
        );
    }
}

#[test]
fn families_are_those_included_and_not_excluded_of_the_collectors_that_are_on() {
    for (line, expected) in [
        (
            "--metrics.include=*_rss,␣*_cache --metrics.include=*_last_seen",
            "memory_rss memory_cache last_seen",
        ),
        (
            "--metrics.exclude=*_max --metrics.include=container_threads*",
            "threads",
        ),
        (
            "--metrics.include=*_processes,*_threads --collector.process",
            "threads processes",
        ),
        (
            "--metrics.include=*_cpu_user_*,*_sockets",
            "cpu_user_seconds_total cpu_sockets",
        ),
        (
            "--metrics.include=*_inodes_* -disable_metrics=disk --collector.disk",
            "fs_inodes_total",
        ),
        (
            "--metrics.preset=lean --collector.disable-defaults -enable_metrics=oom_event",
            "oom_events_total",
        ),
    ] {
        assert_eq!(
            chosen(line),
            (expected.split(' ').collect(), String::new()),
            "{line}"
        );
    }
}

#[test]
fn a_preset_can_be_added_to_and_taken_from() {
    let (lean, _) = chosen("--metrics.preset=lean");
    let changes = |flags: &str| {
        let (names, warnings) = chosen(&format!("--metrics.preset=lean {flags}"));
        let added = names
            .iter()
            .filter(|it| !lean.contains(it))
            .map(|it| format!("+{it}"));
        let gone = lean
            .iter()
            .filter(|it| !names.contains(it))
            .map(|it| format!("-{it}"));
        Vec::from_iter(added.chain(gone)).join(" ") + &warnings
    };
    for (flags, expected) in [
        (
            "--metrics.include=*_cgroup_info --metrics.exclude=*_swap",
            "+cgroup_info -memory_swap",
        ),
        (
            "--collector.health --no-collector.oom_event",
            "+health_state -oom_events_total",
        ),
        (
            "--collector.peaks --metrics.exclude=*_peak_bytes",
            "+cpu_peak_cores",
        ),
        ("-disable_metrics=oom_event,percpu", "-oom_events_total"),
    ] {
        assert_eq!(changes(flags), expected, "{flags}");
    }
    assert_eq!(
        chosen("--metrics.preset=lean --metrics.preset=full"),
        chosen("")
    );
}

#[test]
fn a_selection_that_has_no_effect_is_not_silent() {
    for (line, cause) in [
        (
            "--metrics.exclude=*_hugetlb_*",
            "the defaults leave out all",
        ),
        (
            "--metrics.preset=lean --metrics.exclude=*_pressure_*",
            "leave out all",
        ),
        (
            "--metrics.include=*_rss,*_cache --metrics.exclude=*_rss",
            "--metrics.include=*_rss has no effect",
        ),
        (
            "--metrics.include=*_rss --collector.peaks",
            "--collector.peaks has no effect",
        ),
        (
            "--metrics.include=*_rss,cgstat_exporter_*",
            "always exported",
        ),
        ("--metrics.exclude=process_*", "always exported"),
        (
            "--metrics.preset=lean -enable_metrics=cpu,pressure",
            "-enable_metrics=pressure has no effect: the lean preset has none of its families; add --collector.pressure",
        ),
        (
            "--metrics.include=*_rss -enable_metrics=cpu,memory",
            "-enable_metrics=cpu has no effect: --metrics.include or",
        ),
        (
            "--metrics.include=*_rss --collector.percpu",
            "--collector.percpu has no effect",
        ),
    ] {
        let (_, warnings) = chosen(line);
        assert!(
            warnings.contains(cause) && !warnings.contains('\n'),
            "{line}: {warnings}"
        );
    }
    for (line, cause) in [
        ("--metrics.include=*_hugetlb_*", "add --collector.hugetlb"),
        (
            "--metrics.include=*_rss -disable_metrics=memory",
            "add --collector.memory",
        ),
        ("--metrics.include=container_cpu_.*", "no family matches"),
        (
            "--metrics.exclude=container_tasks_state",
            "no family matches",
        ),
        ("--metrics.include=*_rss,", "no family matches"),
        ("--metrics.preset=small", "lean"),
        ("--containers.include=", "a container's name"),
        ("--containers.exclude=/web", "no slash"),
        ("--containers.include=team=a", "--containers.include-label"),
        ("--containers.include-label==a", "KEY=VALUE"),
        ("--containers.include-label=team!=a", "there is no !="),
        (
            "--containers.exclude-label=container_label_team",
            "as the container has it",
        ),
    ] {
        assert!(error(line).contains(cause), "{line}: {}", error(line));
    }
}

#[test]
fn a_pattern_in_another_syntax_is_refused_since_it_would_match_no_container() {
    for (flag, cause) in [
        ("include=\"web\"", "quotes"),
        ("exclude='web'", "quotes"),
        ("include=web␣db", "commas"),
        ("exclude=^web$", "only *"),
        ("exclude=web|db", "only *"),
        ("include=web-?", "only *"),
        ("include=web-[12]", "only *"),
        ("include-label=␣", "KEY=VALUE"),
        ("include-label=team␣=␣a", "spaces"),
        ("include-label=team=␣a", "spaces"),
        ("include-label=\"team=a\"", "quotes"),
        ("exclude-label=team=\"a\"", "quotes"),
        ("exclude-label=team,tier", "repeat the flag"),
        ("exclude-label=team=a,tier=b", "repeat the flag"),
        ("exclude-label=team==a", "one ="),
        ("exclude-label=team=~a.*", "one ="),
    ] {
        let error = error(&format!("--containers.{flag}"));
        assert!(error.contains(cause), "{flag}: {error}");
    }
    for flag in [
        "include=web.1.*,␣shop/web-0/a_b",
        "include-label=files=/a.yml,/b.yml",
        "include-label=rule=Host(`a`)␣||␣Host(\"b\")",
        "include-label=subject=CN=a*O=b",
        "include-label=team=",
    ] {
        serving(&format!("--containers.{flag}"));
    }
}

#[test]
fn docs_list_what_the_lean_preset_keeps() {
    let of_collector = lean::FAMILIES.chunk_by(|a, b| a.collectors() == b.collectors());
    let rows = of_collector.map(|families| {
        let names = Vec::from_iter(families.iter().map(|it| it.definition().name));
        format!(
            "`{}` | `{}`",
            families[0].collectors()[0].name(),
            names.join("`, `")
        )
    });
    assert_documented("configuration.md", "| Collector | Lean families |", rows);
}

/// Compares the table that starts with `head` in a page of `docs/`. `UPDATE_EXPECTED=1` rewrites it.
fn assert_documented(page: &str, head: &str, rows: impl Iterator<Item = String>) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../../docs")
        .join(page);
    let text = std::fs::read_to_string(&path).unwrap();
    let (before, rest) = text.split_once(head).expect(head);
    let after = rest.find("\n\n").map_or("\n", |end| &rest[end..]);
    let rule = "|---".repeat(head.matches('|').count() - 1);
    let rows: String = rows.map(|row| format!("\n| {row} |")).collect();
    let current = format!("{before}{head}\n{rule}|{rows}{after}");
    if std::env::var_os("UPDATE_EXPECTED").is_some() {
        std::fs::write(path, current).unwrap();
    } else {
        assert!(
            text == current,
            "docs/{page} is stale; run this test with UPDATE_EXPECTED=1"
        );
    }
}

#[test]
fn docs_list_every_flag_and_collector() {
    let mut command = Flags::command();
    command.build();
    let flags = command.get_arguments().map(|flag| {
        let help = flag.get_help().unwrap().to_string();
        let (help, stated) = help.split_once(" [default: ").unwrap_or((&help, ""));
        let default = match flag.get_default_values() {
            [value] if flag.get_action().takes_values() => value.to_str().unwrap(),
            _ => stated.trim_end_matches(']'),
        };
        let values = flag.get_possible_values();
        let values: Vec<_> = values
            .iter()
            .map(|it| format!("`{}`", it.get_name()))
            .collect();
        let colon = if values.is_empty() { "" } else { ": " };
        format!("`{flag}` | {default} | {help}{colon}{}", values.join(", "))
    });
    assert_documented("configuration.md", "| Flag | Default | Meaning |", flags);

    let collectors = Collector::ALL.iter().map(|collector| {
        let default = if collector.is_on_by_default() {
            "on"
        } else {
            "off"
        };
        format!("`{}` | {default} | {}", collector.name(), collector.help())
    });
    assert_documented(
        "configuration.md",
        "| Collector | Default | Covers |",
        collectors,
    );

    let quoted = |names: Vec<String>| format!("`{}`", names.join("`, `"));
    let rules = RULES.iter().map(|rule| {
        let treatment = match rule.treatment {
            Treatment::Implemented(_) => "implemented",
            Treatment::Ignored => "ignored",
            Treatment::Refused => "refused",
        };
        let names = quoted(rule.flags().map(|(name, _)| format!("-{name}")).collect());
        let explanation = rule.explanation.split(' ').map(|word| match word {
            _ if word.starts_with('-') && !word.ends_with(',') => format!("`{word}`"),
            _ => word.into(),
        });
        format!(
            "{names} | {treatment} | {}",
            explanation.collect::<Vec<_>>().join(" ")
        )
    });
    assert_documented("migration.md", "| cAdvisor's flag | Here | Notes |", rules);

    let groups = cadvisor::GROUPS.iter().map(|group| {
        let collectors = quoted(group.iter().map(|it| it.name().into()).collect());
        format!("`{}` | {collectors}", group[0].name())
    });
    let absent = quoted(ABSENT_GROUPS.split(' ').map(Into::into).collect());
    let groups = groups.chain([format!("{absent} | none; the name is accepted")]);
    assert_documented("migration.md", "| cAdvisor's group | Collectors |", groups);
}
