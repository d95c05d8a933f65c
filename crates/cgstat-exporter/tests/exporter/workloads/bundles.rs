//! The counts and exits of containers that only a bundle tells from plain cgroups.

use std::fs;

use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
use serde_json::json;

use super::*;
use crate::support::bolt::Bolt;
use crate::support::{Exporter, eventually};

const BUNDLES: &str = "/run/containerd/io.containerd.runtime.v2.task/default";
const DATABASE: &str = "/var/lib/containerd/io.containerd.metadata.v1.bolt/meta.db";
const HOG: &str = "/default/hog";

/// As `ctr run IMAGE NAME`.
fn run_container(host: &mut Host, image: &str, name: &str) {
    let (mut bolt, cgroup) = (Bolt::default(), format!("/default/{name}"));
    bolt.put(&["v1", "default", "containers", name, "image"], image);
    host.files.write(DATABASE, bolt.bytes());
    let spec = json!({"linux": {"cgroupsPath": cgroup}}).to_string();
    (host.files).write(&format!("{BUNDLES}/{name}/config.json"), spec);
    host.create(&cgroup);
    host.run(&cgroup);
}

/// Returns once the exporter has looked the container up. A scrape would find it by itself.
fn run_unscraped(host: &mut Host, exporter: &Exporter, image: &str, name: &str) {
    let opens = inotify::init(CreateFlags::NONBLOCK | CreateFlags::CLOEXEC).unwrap();
    exporter.paused(|| {
        run_container(host, image, name);
        inotify::add_watch(&opens, host.files.path(DATABASE), WatchFlags::OPEN).unwrap();
    });
    eventually("the database is opened", || {
        rustix::io::read(&opens, &mut [0; 256]).is_ok()
    });
}

fn remove_bundle(host: &Host) {
    fs::remove_dir_all(host.files.path(&format!("{BUNDLES}/hog"))).unwrap();
}

#[test]
fn the_head_counts_the_kills_of_a_child_that_is_left_out() {
    for kernel in KERNELS {
        let (mut host, inner) = (Host::new(kernel), format!("{HOG}/worker"));
        run_container(&mut host, "app:1", "hog");
        host.run(&inner);
        host.kill(&inner, 2);
        for flag in ["-docker_only", "--cgroup.max-depth=2"] {
            let scrape = host.files.once(&[flag]);
            assert_eq!(counted(&scrape, KILLS), [(HOG, 2.0)], "{kernel:?} {flag}");
            assert_eq!(describe(&scrape, HOG), "kind=container workload=hog");
        }
    }
}

#[test]
fn a_container_that_lives_between_two_scrapes_keeps_its_own_name_and_image() {
    for kernel in NOTIFYING {
        for is_name_reused in [false, true] {
            let mut host = Host::new(kernel);
            fs::create_dir_all(host.files.path(BUNDLES)).unwrap();
            if is_name_reused {
                run_container(&mut host, "app:1", "hog");
            }
            let exporter = host.files.start(&["-docker_only"]);
            if is_name_reused {
                host.remove(HOG);
                remove_bundle(&host);
            }
            run_unscraped(&mut host, &exporter, "app:2", "hog");
            exporter.paused(|| {
                remove_bundle(&host);
                host.kill(HOG, 1);
                host.end(HOG);
            });
            // Notices are handled in order, so the end has been by the time that this one is.
            run_unscraped(&mut host, &exporter, "app:3", "later");
            host.remove(HOG);
            let scrape = exporter.scrape();
            assert_eq!(
                scrape.value(EXITED_KILLS, &[("name", "hog"), ("image", "app:2")]),
                Some(1.0),
                "{kernel:?} {is_name_reused}"
            );
            assert_eq!(describe(&scrape, HOG), "kind=container workload=hog");
        }
    }
}
