//! Errors that name their cgroup, and errors as `io::Error`.

use std::io;
use std::path::Path;

use cgstat::{Dir, Error, ErrorKind, File, v2};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::support::Tree;

const ID: &str = "4f1c09b2e7a35d68c0b1f29e84d7a6530c9e1b7f2a48d65e3b09c71f5a2d8e64";

/// An error of `memory.max:1`, with `found` as its bad word.
fn malformed(found: &str) -> Error {
    v2::MEMORY_MAX.parse(found.as_bytes()).unwrap_err()
}

fn missing(path: &str) -> Error {
    Tree::new(&[]).dir().child(path).unwrap_err()
}

/// The message up to the cause.
fn place(error: &Error) -> String {
    let message = error.to_string();
    message.rsplit_once(": ").unwrap().0.to_owned()
}

fn cgroup(error: &Error) -> &str {
    error.cgroup().unwrap().to_str().unwrap()
}

#[test]
fn the_message_names_the_cgroup_and_the_rest_is_unchanged() {
    let bare = malformed("12x");
    let named = bare.clone().in_cgroup("/pod/app");
    assert_eq!(named.to_string(), format!("/pod/app/{bare}"));
    assert_eq!((bare.cgroup(), cgroup(&named)), (None, "/pod/app"));
    assert_eq!(
        (named.file(), named.line(), named.kind()),
        (Path::new("memory.max"), Some(1), ErrorKind::Malformed)
    );
    assert_eq!(place(&bare.clone().in_cgroup("/")), "/memory.max:1");
    assert_eq!(place(&bare.clone().in_cgroup("/a/")), "/a/memory.max:1");
    assert_eq!(place(&bare.clone().in_cgroup("/a\n")), r"/a\n/memory.max:1");
    assert_eq!(bare.clone().in_cgroup(""), bare);
}

#[test]
fn a_cgroup_is_named_once() {
    let named = malformed("x").in_cgroup("/pod/app");
    assert_eq!(named.clone().in_cgroup("/pod"), named);

    let scope = format!("/system.slice/docker-{ID}.scope");
    for path in ["/pod/app", &scope] {
        let bare = missing(path);
        let named = bare.clone().in_cgroup(path);
        assert_eq!((&*place(&named), cgroup(&named)), (path, path));
        assert_eq!(named.file(), bare.file());
    }
    assert_eq!(place(&missing("app").in_cgroup("/pod")), "/pod/app");
    assert_eq!(
        place(&missing("app").in_cgroup("/app/app/a")),
        "/app/app/a/app"
    );
}

#[test]
fn a_file_outside_the_cgroup_is_not_joined_to_it() {
    let error = Dir::open("/no/such/mount").unwrap_err().in_cgroup("/pod");
    assert_eq!(place(&error), "/pod: /no/such/mount");
}

#[test]
fn a_long_path_keeps_the_start_of_the_containers_id() {
    let pod = "/kubepods.slice/kubepods-pod0c2a7e11_5b3d_4f6a_9e08_d41b7c3a9f52.slice";
    let short = &ID[..12];
    for (path, start, end) in [
        (
            format!("/system.slice/docker-{ID}.scope"),
            ".../docker-",
            "",
        ),
        (
            format!("{pod}/cri-containerd-{ID}.scope"),
            ".../cri-containerd-",
            "...",
        ),
        (
            format!("/machine.slice/libpod-{ID}.scope/container"),
            ".../libpod-",
            ".../container",
        ),
        (
            format!("/docker-{ID}.scope/init.scope"),
            "/docker-",
            ".../init.scope",
        ),
    ] {
        for error in [malformed("x"), malformed(&"x".repeat(30))] {
            let named = error.clone().in_cgroup(&path);
            let kept = cgroup(&named);
            assert!(
                kept.contains(&format!("{}{short}", start.trim_start_matches('.'))),
                "{kept}"
            );
            assert!(
                kept.starts_with("...") == start.starts_with("..."),
                "{kept}"
            );
            assert!(kept.ends_with(end), "{kept}");
            assert_eq!(named.to_string(), format!("{kept}/{error}"));
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn naming_any_cgroup_costs_nothing_of_the_file_or_the_word(
        path in "(/[aé€]{0,40}){1,6}",
        name in "[f-h]{1,63}",
        found in "[x-z]{1,30}",
    ) {
        let file = File::<u64>::named(&name).unwrap();
        let bare = file.parse(found.as_bytes()).unwrap_err();
        let named = bare.clone().in_cgroup(&path);
        prop_assert_eq!(named.file(), Path::new(&name));
        prop_assert!(named.to_string().ends_with(&bare.to_string()));
        let kept = cgroup(&named);
        let fits = path.len() + name.len() + found.len().min(24) <= 94;
        prop_assert_eq!(kept == path, fits);
        prop_assert_eq!(kept.contains("..."), !fits);
        prop_assert!(kept.split("...").all(|piece| path.contains(piece)));
    }
}

#[cfg(unix)]
#[test]
fn a_rare_failure_is_named_in_words_or_by_its_code() {
    let tree = Tree::new(&[]);
    std::os::unix::fs::symlink("loop", tree.at("loop")).unwrap();
    let error = tree.dir().child("loop").unwrap_err();
    let by_code = format!("(os error {})", error.raw_os_error().unwrap());
    let message = error.to_string();
    assert!(
        message.contains("symbolic links") != message.ends_with(&by_code),
        "{message}"
    );
}

#[cfg(all(target_os = "linux", not(cgstat_portable)))]
#[test]
fn naming_a_cgroup_does_not_allocate() {
    use std::fmt::Write;

    let (error, long) = (malformed("x"), format!("/a/docker-{ID}.scope/b"));
    let heap = allocation_counter::measure(|| {
        for path in ["/pod", &long] {
            write!(crate::support::Sink, "{:?}", error.clone().in_cgroup(path)).unwrap();
        }
    });
    assert_eq!(heap.count_total, 0);
}

#[test]
fn the_errno_survives_beside_an_io_error_and_inside_it() {
    let tree = Tree::new(&[]);
    let errno = std::fs::metadata(tree.at("gone"))
        .unwrap_err()
        .raw_os_error();
    let error = tree.dir().child("gone").unwrap_err().in_cgroup("/pod");
    assert_eq!(error.os_error().unwrap().raw_os_error(), errno);
    assert_eq!(error.line(), None);

    let converted = io::Error::from(error.clone());
    assert_eq!(
        converted.to_string(),
        "/pod/gone: No such file or directory"
    );
    assert_eq!(converted.downcast::<Error>().unwrap().raw_os_error(), errno);
    assert!(malformed("x").os_error().is_none());
}
