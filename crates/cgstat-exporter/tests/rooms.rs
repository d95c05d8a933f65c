//! Holds the exporter's modules to the import rules of docs/architecture.md.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

/// Each room, and the rooms that it may import.
const ROOMS: [(&str, &str); 14] = [
    ("logging", ""),
    ("model", ""),
    ("telemetry", ""),
    ("host", "model telemetry"),
    ("cgroups", "model telemetry host"),
    ("runtimes", "model telemetry host"),
    ("identity", "model telemetry host runtimes"),
    ("metrics", "model"),
    ("overview", "model metrics"),
    ("expose", "model metrics overview"),
    (
        "engine",
        "model telemetry host cgroups runtimes identity metrics expose",
    ),
    ("serve", "telemetry metrics overview expose engine"),
    ("top", "telemetry metrics overview engine"),
    ("cli", "model cgroups runtimes metrics engine serve"),
];
/// Small helpers that import no room, and that any room may use.
const HELPERS: [&str; 5] = ["Error", "clock", "lock", "logging", "page"];

fn source_dir() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("src")
}

/// Each file below `dir`, without its comments and tests.
fn code_in(dir: &Path) -> Vec<(PathBuf, String)> {
    let mut files = Vec::new();
    for path in fs::read_dir(dir)
        .unwrap()
        .map(|entry| entry.unwrap().path())
    {
        if path.is_dir() {
            files.extend(code_in(&path));
        } else if !path.ends_with("tests.rs") && !path.ends_with("reference.rs") {
            let text = fs::read_to_string(&path).unwrap();
            let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
            let lines = code.lines().filter(|line| !line.trim().starts_with("//"));
            files.push((path, lines.collect::<Vec<_>>().join("\n")));
        }
    }
    files
}

/// The first name of each path that follows `prefix`: `a` and `c` of `PREFIX{a::b, c}`.
fn imports<'a>(code: &'a str, prefix: &str) -> BTreeSet<&'a str> {
    let first_name = |path: &'a str| {
        let mut names = path
            .trim()
            .split(|it: char| !it.is_alphanumeric() && it != '_');
        names.next().unwrap()
    };
    let paths = code
        .split(prefix)
        .skip(1)
        .flat_map(|rest| match rest.strip_prefix('{') {
            Some(group) => group.split('}').next().unwrap().split(',').collect(),
            None => vec![rest],
        });
    paths
        .map(first_name)
        .filter(|name| !name.is_empty())
        .collect()
}

/// The modules that are left once those that import no remaining one have been taken away.
fn in_cycles(mut graph: BTreeMap<String, BTreeSet<String>>) -> Vec<String> {
    loop {
        let names: BTreeSet<_> = graph.keys().cloned().collect();
        graph.retain(|_, imported| !imported.is_disjoint(&names));
        if graph.len() == names.len() {
            return graph.into_keys().collect();
        }
    }
}

#[test]
fn each_room_imports_only_what_it_may() {
    let paths = fs::read_dir(source_dir())
        .unwrap()
        .map(|entry| entry.unwrap().path());
    for dir in paths.filter(|path| path.is_dir()) {
        let room = ROOMS.iter().find(|(room, _)| dir.ends_with(room));
        let (room, allowed) = room.unwrap_or_else(|| panic!("{dir:?} has no rule"));
        let allowed: BTreeSet<_> = allowed.split(' ').chain(HELPERS).chain([*room]).collect();
        for (path, code) in code_in(&dir) {
            let forbidden = &imports(&code, "crate::") - &allowed;
            assert!(forbidden.is_empty(), "{path:?} imports {forbidden:?}");
            assert!(!code.contains("super::super"), "{path:?} hides an import");
        }
    }
}

/// Checks the files and folders of the module at `path` below `src`, and then each folder.
fn assert_no_cycle(path: &str) {
    let entries = fs::read_dir(source_dir().join(path)).unwrap();
    let entries: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    let stem = |path: &Path| path.file_stem().unwrap().to_str().unwrap().to_owned();
    let names: BTreeSet<_> = entries.iter().map(|entry| stem(entry)).collect();
    let mut graph = BTreeMap::from([("mod".into(), &names - &BTreeSet::from(["mod".into()]))]);
    for (file, code) in code_in(&source_dir().join(path)) {
        let entry = entries.iter().find(|it| file.starts_with(it)).unwrap();
        let mut imported = imports(&code, &format!("crate::{}::", path.replace('/', "::")));
        if *entry == file {
            imported.extend(imports(&code, "super::"));
        }
        // A name that is no file's comes through mod.rs, which imports every file.
        let file = |name: &str| if names.contains(name) { name } else { "mod" }.to_owned();
        if stem(entry) != "mod" {
            let edges = graph.entry(stem(entry)).or_default();
            edges.extend(imported.into_iter().map(file));
        }
    }
    assert_eq!(in_cycles(graph), [""; 0], "{path}");
    for folder in entries.iter().filter(|entry| entry.is_dir()) {
        assert_no_cycle(&format!("{path}/{}", stem(folder)));
    }
}

#[test]
fn files_that_resolve_identities_form_no_cycle() {
    for room in ["identity", "runtimes", "model"] {
        assert_no_cycle(room);
    }
}

#[test]
fn only_a_runtimes_own_file_and_the_register_name_it() {
    for room in [
        "model", "host", "cgroups", "identity", "engine", "overview", "expose", "serve", "top",
    ] {
        for (path, code) in code_in(&source_dir().join(room)) {
            // Its bridge is one of the network interfaces that cAdvisor leaves out.
            let code = code.to_lowercase().replace("b\"docker\"", "");
            // The reader of SQLite is built only for this feature.
            let code = code.replace("feature = \"podman-labels\"", "");
            for runtime in ["docker", "podman", "libpod", "containerd", "crio", "cri-o"] {
                assert!(!code.contains(runtime), "{path:?} names {runtime}");
            }
        }
    }
}

#[test]
fn the_checks_notice_an_import_and_a_cycle() {
    let code = "use crate::{a::b, c};\nfn f() { crate::d::e() }";
    assert_eq!(Vec::from_iter(imports(code, "crate::")), ["a", "c", "d"]);
    let edge = |(from, to): (&str, &str)| (from.into(), BTreeSet::from([to.into()]));
    let graph = [("a", "b"), ("b", "a"), ("c", "d")].map(edge);
    assert_eq!(in_cycles(graph.into()), ["a", "b"]);
}
