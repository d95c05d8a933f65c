//! CI does not build `fuzz/`, which compiles some of the exporter's modules with a manifest of its
//! own. This checks that it has whatever those modules need.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

fn path(in_crate: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(in_crate)
}

/// The file, or every file below the directory, without comments and tests.
fn code(path: &Path) -> String {
    if path.is_dir() {
        let entries = fs::read_dir(path).unwrap();
        return entries.map(|it| code(&it.unwrap().path())).collect();
    }
    if path.to_string_lossy().ends_with("tests.rs") || path.ends_with("reference.rs") {
        return String::new();
    }
    let text = fs::read_to_string(path).unwrap();
    let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let lines = code.split_inclusive('\n');
    lines.filter(|it| !it.trim().starts_with("//")).collect()
}

/// The name of each dependency of any kind, and what follows it on its line.
fn dependencies(manifest: &str) -> Vec<(String, String)> {
    let manifest = fs::read_to_string(path(manifest)).unwrap();
    let tables = manifest.split("dependencies]\n").skip(1);
    let lines = tables.flat_map(|table| table.lines().take_while(|line| !line.is_empty()));
    let pairs = lines.filter_map(|line| line.split_once(['.', ' ']));
    pairs.map(|(a, b)| (a.into(), b.into())).collect()
}

fn starts_a_path(code: &str, name: &str) -> bool {
    let is_in_path = |it: char| it.is_alphanumeric() || it == '_' || it == ':';
    let start = format!("{}::", name.replace('-', "_"));
    (code.match_indices(&start)).any(|(at, _)| !code[..at].ends_with(is_in_path))
}

#[test]
fn the_fuzzed_modules_have_the_modules_and_crates_that_they_use() {
    let list = fs::read_to_string(path("fuzz/src/lib.rs")).unwrap();
    let fuzzed: String = (list.split('"').skip(1).step_by(2))
        .map(|module| code(&path("fuzz/src").join(module.trim_end_matches("/mod.rs"))))
        .collect();
    assert!(starts_a_path(&fuzzed, "memchr"), "no module was found");

    let main = code(&path("src/main.rs"));
    for module in main.lines().filter_map(|line| line.strip_prefix("mod ")) {
        let is_used = fuzzed.contains(&format!("crate::{}::", module.trim_end_matches(';')));
        let is_listed = list.contains(&format!("mod {module}"));
        assert!(is_listed || !is_used, "fuzz/src/lib.rs lacks mod {module}");
    }

    let (own, mut seen) = (dependencies("fuzz/Cargo.toml"), HashSet::new());
    // A crate's second line has only what tests need.
    let lines = dependencies("Cargo.toml").into_iter();
    for (name, wanted) in lines.filter(|(name, _)| seen.insert(name.clone())) {
        // Of a line that takes its version from the workspace, only the features can be compared.
        let wanted = wanted.rsplit("workspace = true").next().unwrap();
        let is_alike = own.iter().any(|it| it.0 == name && it.1.ends_with(wanted));
        assert!(
            is_alike || !starts_a_path(&fuzzed, &name),
            "fuzz/Cargo.toml needs {name} as Cargo.toml has it"
        );
    }
}
