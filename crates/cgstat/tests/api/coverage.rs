//! Keeps the catalog, the source and `docs/coverage.md` in step.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::fs;
use std::path::Path;

use cgstat::{PageSize, Version};

use crate::catalog::{self, EXCLUDED};
use crate::support::{HYBRID, Tree, V2, fixture};

const CRATE: &str = env!("CARGO_MANIFEST_DIR");

/// The type and documentation of each file that a module declares, by the name of its item.
fn declarations(module: &str) -> BTreeMap<String, (String, String)> {
    let mut found = BTreeMap::new();
    for entry in Path::new(CRATE)
        .join("src")
        .join(module)
        .read_dir()
        .unwrap()
    {
        let source = fs::read_to_string(entry.unwrap().path()).unwrap();
        for table in source.split("files! {\n").skip(1) {
            let mut lines = table.lines().take_while(|&line| line != "}").map(str::trim);
            while let (Some(doc), Some(line)) = (lines.next(), lines.next()) {
                let (item, rest) = line.split_once(": ").unwrap();
                let doc = doc.strip_prefix("/// ").unwrap();
                let doc = doc[..1].to_uppercase() + doc[1..].trim_end_matches('.');
                found.insert(item.into(), (rest.split_once(" = ").unwrap().0.into(), doc));
            }
        }
    }
    found
}

#[test]
fn the_coverage_table_is_current() {
    let mut tables = String::new();
    for (version, module) in [(Version::V2, "v2"), (Version::V1, "v1")] {
        let (mut own, shared) = (declarations(module), declarations("v2"));
        let mut readers = catalog::readers(version, PageSize::from_bytes(2 << 20).unwrap());
        readers.sort_by(|a, b| a.file.cmp(&b.file));
        writeln!(
            tables,
            "\n## `cgstat::{module}`\n\n| File | Reads as | Holds |\n|---|---|---|"
        )
        .unwrap();
        for reader in readers {
            let file = reader.file.replace(".2MB.", ".<size>.");
            assert_eq!(
                reader.item.to_lowercase(),
                file.replace(".<size>", "").replace('.', "_")
            );
            let (format, doc) = own
                .remove(reader.item)
                .unwrap_or_else(|| shared[reader.item].clone());
            let shape = if reader.is_list { "rows of " } else { "" };
            writeln!(tables, "| `{file}` | {shape}`{format}` | {doc} |").unwrap();
        }
        assert!(
            own.is_empty(),
            "add these to tests/catalog: {:?}",
            own.keys()
        );
    }
    tables += "\n## Left untyped\n\n| File | Why |\n|---|---|\n";
    for (file, reason) in EXCLUDED {
        writeln!(tables, "| `{file}` | {reason} |").unwrap();
    }

    let path = Path::new(CRATE).join("../../docs/coverage.md");
    let page = fs::read_to_string(&path).unwrap();
    let (introduction, written) = page
        .split_once("<!-- generated from here on -->\n")
        .unwrap();
    if std::env::var_os("UPDATE_EXPECTED").is_some() {
        return fs::write(
            path,
            format!("{introduction}<!-- generated from here on -->\n{tables}"),
        )
        .unwrap();
    }
    assert!(
        written == tables,
        "docs/coverage.md is stale: run this test with UPDATE_EXPECTED=1"
    );
}

#[test]
fn every_captured_file_has_a_typed_reader() {
    let mut trees = vec![(fixture(V2).join("sys/fs/cgroup"), Version::V2)];
    for tree in fixture(HYBRID).join("sys/fs/cgroup").read_dir().unwrap() {
        let path = tree.unwrap().path();
        let version = if path.ends_with("unified") {
            Version::V2
        } else {
            Version::V1
        };
        trees.push((path, version));
    }
    for (tree, version) in trees {
        for dir in ["", "demo", "demo/io", "demo/oom"] {
            let (count, complaints) = catalog::audit(&tree.join(dir), version);
            assert!(count > 0 && complaints.is_empty(), "{complaints:#?}");
        }
    }
}

#[test]
fn the_audit_complains_of_what_is_not_covered() {
    let files = [
        ("novel.stat", "1\n"),
        ("cpu.stat", "novel 1\n"),
        ("memory.stat", "anon x\n"),
        ("pids.max", "x\n"),
    ];
    let (_, complaints) = catalog::audit(&Tree::new(&files).at(""), Version::V2);
    assert_eq!(complaints.len(), 4, "{complaints:#?}");
}
