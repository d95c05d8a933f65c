//! Mounts inside the trees, made in a mount namespace that only the exporter is in.

use nix::sys::signal::Signal;

use super::*;

const NAMESPACE: &str = "unshare --map-root-user --mount";

/// A FUSE filesystem whose server never answers: its descriptor is left to the exporter itself.
fn hang(path: &str, descriptor: u8) -> String {
    let options = format!("fd={descriptor},rootmode=40000,user_id=0,group_id=0");
    format!("exec {descriptor}<>/dev/fuse && mount -ic -t fuse -o {options} hung .{path}")
}

/// Runs the commands at the top of `host` first.
fn start_with_mounts(host: &Rootfs, commands: &[String]) -> Option<Exporter> {
    let commands = format!(
        "cd {} && {}",
        host.path("/").display(),
        commands.join(" && ")
    );
    let setup = format!(r#"set -- {NAMESPACE} sh -c '{commands} && exec "$@"' sh "$@""#);
    let trial = format!(r#"{setup} true && exec "$@""#);
    let trial = Command::new("sh").args(["-c", &trial]).output().unwrap();
    if !trial.status.success() {
        println!("skipped: cannot mount in a namespace: {trial:?}");
        return None;
    }
    Some(Exporter::start_after(&setup, &[&host.flag()]))
}

#[test]
fn a_walk_stays_out_of_mounts_and_a_volume_on_fuse_is_not_walked() {
    let host = Rootfs::new();
    let (layer, folder) = (
        host.overlay2(10, 9000),
        host.docker_record(10, "web", true, json!({})),
    );
    let volume = |name| format!("{DOCKER}/volumes/{name}/_data");
    let points = ["bind", "memory", "hung"].map(|name| format!("{layer}/{name}"));
    let whole = format!("{DOCKER}/volumes/whole");
    let expected = host.du(&[&layer, &folder]);
    for path in points
        .iter()
        .chain(&[volume("fuse"), volume("bound"), whole.clone()])
    {
        fs::create_dir_all(host.path(path)).unwrap();
    }
    host.fill("/srv/data/file", 500_000);
    host.write(&format!("{layer}/bound-file"), "");
    let options = json!({"MountDevice": "/srv/data"}).to_string();
    host.write(&format!("{DOCKER}/volumes/bound/opts.json"), options);
    let mounts = [
        format!("mount --bind srv/data .{}", points[0]),
        format!("mount --bind srv/data/file .{layer}/bound-file"),
        format!("mount --bind srv/data .{}", volume("bound")),
        format!(
            "mount -t tmpfs memory .{0} && cp srv/data/file .{0}",
            points[1]
        ),
        hang(&points[2], 7),
        hang(&volume("fuse"), 8),
        hang(&whole, 9),
    ];
    let Some(mut exporter) = start_with_mounts(&host, &mounts) else {
        return;
    };
    wait_for(&exporter, USAGE, ("name", "web"), expected);
    exporter.wait_for_log("the volume fuse");
    exporter.wait_for_log("the volume whole");
    let scrape = scrape_with(&exporter, VOLUME, "volume", &["bound"]);
    assert_eq!(scrape.value(VOLUME, &[]), host.du(&["/srv/data"]));
    assert!(exporter.stop(Signal::SIGTERM).success());
}

#[test]
fn a_walk_that_hangs_delays_neither_a_scrape_nor_the_end() {
    let host = Rootfs::new();
    host.docker_record(10, "web", true, json!({}));
    let layer = host.overlay2(10, 1);
    let Some(mut exporter) = start_with_mounts(&host, &[hang(&layer, 7)]) else {
        return;
    };
    eventually("the walk hangs", || {
        let threads = fs::read_dir(format!("/proc/{}/task", exporter.pid())).unwrap();
        let mut places = threads.map(|it| fs::read_to_string(it.unwrap().path().join("wchan")));
        places.any(|it| it.is_ok_and(|it| it.contains("fuse")))
    });
    assert!(exporter.scrape().select(USAGE, &[]).is_empty());
    assert!(exporter.stop(Signal::SIGTERM).success());
}
