//! What the binary's own tests cannot see: allocations, memory and single look-ups.

use std::fs;
use std::sync::Arc;
use std::time::Duration;

use allocation_counter::measure;
use nix::sys::resource::{Resource, setrlimit};
use tempfile::TempDir;

use super::resolver::{Handle, Resolver};
use crate::host::Host;
use crate::model::{Identity, Need, Needs, Pid, WorkloadKind};
use crate::runtimes::{Context, Options};
use crate::telemetry::Telemetry;

const NEEDS: Needs = Needs::of(&[
    Need::Network,
    Need::Processes,
    Need::StartTimes,
    Need::Owners,
    Need::StoppedContainers,
]);
/// After this, a file's times are taken as proof that it is unchanged.
const SETTLING_TIME: Duration = Duration::from_millis(30);

struct Fleet {
    root: TempDir,
    telemetry: Arc<Telemetry>,
    resolver: Resolver,
}

impl Fleet {
    fn new() -> Self {
        let root = TempDir::new().unwrap();
        let host = Host::new(Some(root.path()));
        let telemetry = Arc::new(Telemetry::new().unwrap());
        let context = Context::new(&host, &Options::default(), NEEDS, telemetry.clone());
        let resolver = Resolver::new(context, root.path().join("cgroup"));
        Self {
            root,
            telemetry,
            resolver,
        }
    }

    fn write(&self, path: &str, text: &str) {
        let path = self.root.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    fn docker(&self, index: usize, state: &str) {
        let config = format!(r#"{{"Name":"/c{index}","Config":{{"Image":"i"}},"State":{state}}}"#);
        self.write(
            &format!("var/lib/docker/containers/{index:064x}/config.v2.json"),
            &config,
        );
    }

    fn process(&self, pid: usize) {
        self.write(&format!("proc/{pid}/cgroup"), &format!("0::/{pid:064x}\n"));
    }

    fn track(&mut self, path: &str) -> Handle {
        self.resolver.track(path.as_bytes()).unwrap()
    }

    fn identity(&self, handle: Handle) -> &Arc<Identity> {
        self.resolver.get(Some(handle)).0
    }

    /// The allocations of a refresh at which nothing has changed, and how many names, processes and
    /// stopped containers it found.
    fn steady_scrape(&mut self, handles: &[Handle]) -> (u64, usize) {
        let resolver = &mut self.resolver;
        let mut scrape = || {
            resolver.refresh();
            let facts = handles.iter().map(|&handle| {
                let (identity, processes) = resolver.get(Some(handle));
                let pids = [processes.first, processes.network];
                usize::from(identity.unknowns() == 0) + pids.iter().flatten().count()
            });
            facts.sum::<usize>() + resolver.stopped().count() + resolver.runtimes().len()
        };
        scrape();
        std::thread::sleep(SETTLING_TIME);
        scrape();
        let (parses, mut facts) = (self.telemetry.metadata_parses.get(), 0);
        let allocations = measure(|| facts = scrape()).count_total;
        assert_eq!(self.telemetry.metadata_parses.get(), parses);
        (allocations, facts)
    }
}

/// Builds fleets of 5 and of 500, and checks how many facts each further member gives.
fn assert_flat_cost(facts_each: usize, build: impl Fn(&mut Fleet, usize) -> Vec<Handle>) {
    let [few, many] = [5, 500].map(|count| {
        let mut fleet = Fleet::new();
        let handles = build(&mut fleet, count);
        fleet.steady_scrape(&handles)
    });
    assert_eq!(many.0, few.0, "allocations");
    assert_eq!(many.1 - few.1, 495 * facts_each, "facts");
}

#[test]
fn unchanged_docker_containers_cost_no_allocation() {
    assert_flat_cost(4, |fleet, count| {
        let add = |index| {
            fleet.docker(index, &format!(r#"{{"Running":true,"Pid":{index}}}"#));
            fleet.docker(index + 1000, r#"{"ExitCode":1}"#);
            fleet.process(index);
            fleet.track(&format!("/docker/{index:064x}"))
        };
        (2..count + 2).map(add).collect()
    });
}

#[test]
fn unchanged_pods_cost_no_allocation() {
    assert_flat_cost(4, |fleet, count| {
        let add = |index: usize| {
            let bundle =
                format!("run/containerd/io.containerd.runtime.v2.task/k8s.io/{index:064x}");
            let config = r#"{"annotations":{"io.kubernetes.cri.container-type":"sandbox","io.kubernetes.cri.sandbox-name":"p"}}"#;
            fleet.write(&format!("{bundle}/config.json"), config);
            fleet.write(&format!("{bundle}/init.pid"), &index.to_string());
            fleet.process(index);
            let pod = format!("/kubepods/pod{index:032x}");
            [
                fleet.track(&pod),
                fleet.track(&format!("{pod}/{index:064x}")),
            ]
        };
        (2..count + 2).flat_map(add).collect()
    });
}

#[test]
fn unchanged_podman_containers_cost_no_allocation() {
    assert_flat_cost(3, |fleet, count| {
        let entries: Vec<_> = (2..count + 2)
            .map(|index| format!(r#"{{"id":"{index:064x}","names":["c{index}"]}}"#))
            .collect();
        fleet.write(
            "var/lib/containers/storage/overlay-containers/containers.json",
            &format!("[{}]", entries.join(",")),
        );
        fleet.write("var/lib/containers/storage/db.sql", "not a database");
        let add = |index: usize| {
            fleet.write(
                &format!("run/containers/storage/overlay-containers/{index:064x}/userdata/pidfile"),
                &index.to_string(),
            );
            fleet.process(index);
            fleet.track(&format!("/machine.slice/libpod-{index:064x}.scope"))
        };
        (2..count + 2).map(add).collect()
    });
}

#[test]
fn containers_without_metadata_cost_no_allocation() {
    assert_flat_cost(0, |fleet, count| {
        fleet.docker(1000, "{}");
        let add = |index: usize| {
            let pod = format!("/kubepods/pod{index:032x}");
            [
                pod.clone(),
                format!("{pod}/{index:064x}"),
                format!("/docker/{:064x}", index + 2000),
            ]
            .map(|path| fleet.track(&path))
        };
        (0..count).flat_map(add).collect()
    });
}

#[test]
fn a_tracked_cgroup_is_small_and_leaves_nothing_behind() {
    const COUNT: usize = 4096;
    // The number is the length of the name that is kept.
    for (pattern, text) in [("/docker/ID", 0), ("/ID.service", 72)] {
        let mut fleet = Fleet::new();
        let mut handles = Vec::with_capacity(COUNT);
        let tracked = measure(|| {
            handles.extend(
                (0..COUNT)
                    .map(|index| fleet.track(&pattern.replace("ID", &format!("{index:064x}")))),
            );
            fleet.resolver.refresh();
        });
        let each = tracked.bytes_current as usize / COUNT - text;
        assert!(each <= 208, "{pattern}: {each} bytes");
        let forgotten = measure(|| {
            handles
                .drain(..)
                .for_each(|handle| fleet.resolver.forget(handle));
            fleet.resolver.refresh();
        });
        assert!(tracked.bytes_current + forgotten.bytes_current < 4096);
    }
}

#[test]
fn a_change_within_one_tick_of_the_clock_is_noticed() {
    let mut fleet = Fleet::new();
    let handle = fleet.track(&format!("/docker/{:064x}", 1));
    let mut last = fleet.identity(handle).clone();
    for round in 100..300 {
        fleet.write(
            &format!("var/lib/docker/containers/{:064x}/config.v2.json", 1),
            &format!(r#"{{"Name":"{round}"}}"#),
        );
        fleet.resolver.refresh();
        let identity = fleet.identity(handle);
        assert_eq!(identity.title(), round.to_string().as_bytes());
        assert!(!Arc::ptr_eq(
            &std::mem::replace(&mut last, identity.clone()),
            identity
        ));
    }
}

#[test]
fn a_look_up_follows_nothing() {
    let mut fleet = Fleet::new();
    let path = format!("/docker/{:064x}", 7);
    assert_eq!(fleet.resolver.look_up(path.as_bytes()).metadata(), None);
    let followed = fleet.track(&path);
    fleet.resolver.refresh();
    fleet.docker(7, "{}");
    std::thread::sleep(SETTLING_TIME);
    assert_eq!(fleet.resolver.look_up(path.as_bytes()).title(), b"c7");
    let job = fleet.resolver.look_up(b"/slurm/uid_1/job_2");
    assert_eq!(job.workload(), Some(WorkloadKind::SlurmJob));
    fleet
        .resolver
        .look_up(format!("/docker/{:064x}", 8).as_bytes());

    // The look-ups neither hid the new record from the followed container, nor added one.
    fleet.resolver.refresh();
    assert_eq!(fleet.identity(followed).title(), b"c7");
    assert_eq!(fleet.telemetry.unnamed_containers.get(), 0);
}

#[test]
fn running_out_of_descriptors_is_not_remembered() {
    // The limit is the whole process's, so the test runs again in a process of its own.
    const IS_ALONE: &str = "CGSTAT_TEST_IS_ALONE";
    if std::env::var_os(IS_ALONE).is_none() {
        let mut alone = std::process::Command::new(std::env::current_exe().unwrap());
        let output = alone
            .arg("running_out_of_descriptors_is_not_remembered")
            .env(IS_ALONE, "1")
            .output()
            .unwrap();
        let report = String::from_utf8_lossy(&output.stdout);
        return assert!(report.contains("ok. 1 passed"), "{report}");
    }
    setrlimit(Resource::RLIMIT_NOFILE, 64, 64).unwrap();
    for spare in 0..5 {
        let mut fleet = Fleet::new();
        fleet.docker(2, r#"{"Running":true,"Pid":2}"#);
        fleet.docker(3, r#"{"ExitCode":1}"#);
        fleet.process(2);
        fleet.write("etc/passwd", "ann:x:7:7::/:\n");
        fleet.write(
            "var/lib/containers/storage/overlay-containers/containers.json",
            &format!(r#"[{{"id":"{:064x}","names":["p"]}}]"#, 4),
        );
        let database =
            rusqlite::Connection::open(fleet.root.path().join("var/lib/containers/storage/db.sql"));
        let rows = format!(
            r#"CREATE TABLE ContainerConfig AS SELECT '{:064x}' AS ID, '{{"labels":{{"a":"b"}}}}' AS JSON"#,
            4
        );
        database.unwrap().execute_batch(&rows).unwrap();
        let paths = [
            format!("/docker/{:064x}", 2),
            format!("/libpod-{:064x}", 4),
            "/user-7.slice".into(),
        ];
        let handles = paths.map(|path| fleet.track(&path));
        std::thread::sleep(SETTLING_TIME);

        let mut hoard: Vec<_> = std::iter::from_fn(|| fs::File::open("/dev/null").ok()).collect();
        hoard.truncate(hoard.len() - spare);
        fleet.resolver.refresh();
        let is_starved = fleet.resolver.stopped().count() == 0;
        assert!(is_starved || spare > 0);
        drop(hoard);

        fleet.resolver.refresh();
        let [docker, podman, slice] = handles.map(|handle| fleet.resolver.get(Some(handle)));
        assert_eq!(docker.1.network, Pid::new(2), "{spare}");
        let labels = Vec::from_iter(podman.0.metadata().unwrap().labels.iter());
        assert_eq!(labels, [(&b"a"[..], &b"b"[..])], "{spare}");
        assert_eq!(*slice.0.owner.as_ref().unwrap().name, *b"ann", "{spare}");
        assert_eq!(fleet.resolver.stopped().count(), 1, "{spare}");
    }
}
