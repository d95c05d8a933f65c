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
    Need::Ulimits,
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
        Self::with(&Options::default())
    }

    fn with(options: &Options) -> Self {
        let root = TempDir::new().unwrap();
        let host = Host::new(Some(root.path()));
        let telemetry = Arc::new(Telemetry::new().unwrap());
        let context = Context::new(&host, options, NEEDS, telemetry.clone());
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
            resolver.read_claims();
            resolver.settle_claims();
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
        // The first few scrapes after a new cgroup search for stores.
        for _ in 0..3 {
            scrape();
        }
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
fn unchanged_bundles_cost_no_allocation() {
    assert_flat_cost(3, |fleet, count| {
        let add = |index: usize| {
            let path = format!("/n{}/c{index}", index % 50);
            let bundle = format!("run/containerd/io.containerd.runtime.v2.task{path}");
            let config = format!(r#"{{"linux":{{"cgroupsPath":"{path}"}}}}"#);
            fleet.write(&format!("{bundle}/config.json"), &config);
            fleet.write(&format!("{bundle}/init.pid"), &index.to_string());
            fleet.write(&format!("proc/{index}/cgroup"), &format!("0::{path}\n"));
            path
        };
        let paths: Vec<_> = (2..count + 2).map(add).collect();
        fleet.resolver.read_claims();
        paths.iter().map(|path| fleet.track(path)).collect()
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

/// A third run, a third have stopped, and the rest are another tool's. Few stopped ones are exported.
#[test]
#[cfg_attr(not(feature = "podman-labels"), ignore = "needs the feature")]
fn unchanged_states_of_podman_cost_no_allocation() {
    let [few, many] = [9, 300].map(|count| {
        let mut fleet = Fleet::with(&Options {
            max_stopped: count / 6,
            ..Options::default()
        });
        let store = "var/lib/containers/storage/overlay-containers";
        let entry = |index| {
            fleet.write(&format!("{store}/{index:064x}/userdata/x"), "");
            format!(r#"{{"id":"{index:064x}","names":["c{index}"]}}"#)
        };
        let entries: Vec<_> = (1..=count).map(entry).collect();
        let list = format!("[{}]", entries.join(","));
        fleet.write(&format!("{store}/containers.json"), &list);
        let rows = format!(
            "PRAGMA synchronous = OFF;
            CREATE TABLE ContainerState AS
                WITH RECURSIVE row(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM row LIMIT {count})
                SELECT printf('%064x', n) AS ID, json_object('state', n % 3 * 3) AS JSON
                FROM row WHERE n % 3 > 0;
            CREATE TABLE ContainerConfig AS SELECT ID, '{{}}' AS JSON FROM ContainerState"
        );
        let database =
            rusqlite::Connection::open(fleet.root.path().join(store).with_file_name("db.sql"));
        database.unwrap().execute_batch(&rows).unwrap();
        let track = |index| fleet.track(&format!("/machine.slice/libpod-{index:064x}.scope"));
        let handles: Vec<_> = (1..=count).step_by(3).map(track).collect();
        let (allocations, facts) = fleet.steady_scrape(&handles);
        assert_eq!(facts, count / 3 + count / 6 + 1);
        allocations
    });
    assert_eq!(many, few);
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
#[cfg_attr(not(feature = "podman-labels"), ignore = "needs the feature")]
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
    for spare in 0..9 {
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

    // Neither the roots that were found nor the choice between two cgroups is final.
    let mut fleet = Fleet::new();
    fleet.write("etc/docker/daemon.json", r#"{"data-root":"/data"}"#);
    let config = r#"{"Name":"moved","State":{"ExitCode":1}}"#;
    fleet.write(
        &format!("data/containers/{:064x}/config.v2.json", 1),
        config,
    );
    fleet.docker(2, r#"{"Running":true}"#);
    let refresh_starved = |fleet: &mut Fleet| {
        let _hoard: Vec<_> = std::iter::from_fn(|| fs::File::open("/dev/null").ok()).collect();
        fleet.resolver.refresh();
    };
    refresh_starved(&mut fleet);
    assert_eq!(fleet.stopped_names(), ["moved"]);
    fleet.write(&format!("cgroup/docker/{:064x}/cgroup.procs", 2), "2\n");
    fleet.track(&format!("/docker-{:064x}.scope", 2));
    let populated = fleet.track(&format!("/docker/{:064x}", 2));
    refresh_starved(&mut fleet);
    fleet.resolver.refresh();
    assert_eq!(fleet.identity(populated).title(), b"c2");
}

impl Fleet {
    fn stopped_names(&mut self) -> Vec<String> {
        self.resolver.refresh();
        let name = |it: &super::stopped::Stopped| String::from_utf8(it.identity.title()).unwrap();
        self.resolver.stopped().map(name).collect()
    }
}

#[test]
fn stopped_containers_past_the_limit_are_small_and_checked_in_turn() {
    const COUNT: usize = 2000;
    let mut fleet = Fleet::with(&Options {
        max_stopped: 1,
        ..Options::default()
    });
    let ended = |year| format!(r#"{{"ExitCode":1,"FinishedAt":"{year}-01-01T00:00:00Z"}}"#);
    (0..COUNT).for_each(|index| fleet.docker(index, &ended(2001)));
    let kept = measure(|| fleet.resolver.refresh()).bytes_current as usize;
    assert!(kept < COUNT * 128, "{kept} bytes");
    assert_eq!(fleet.telemetry.stopped_omitted.get(), COUNT as i64 - 1);
    fleet.steady_scrape(&[]);

    // One whose cgroup was seen, by a scrape or between two, does not wait for its turn.
    for (index, year) in (0..COUNT).step_by(300).zip(2002..) {
        let path = format!("/docker/{index:064x}");
        if year % 2 == 0 {
            fleet.resolver.look_up(path.as_bytes());
        } else {
            let handle = fleet.track(&path);
            fleet.resolver.refresh();
            fleet.resolver.forget(handle);
        }
        fleet.docker(index, &ended(year));
        assert_eq!(fleet.stopped_names(), [format!("c{index}")]);
    }

    (0..COUNT).for_each(|index| fleet.docker(index, &ended(2100 + index / 1000)));
    let mut parses = || {
        let before = fleet.telemetry.metadata_parses.get();
        fleet.resolver.refresh();
        fleet.telemetry.metadata_parses.get() - before
    };
    let each_scrape = [(); 6].map(|()| parses());
    assert!(each_scrape.iter().all(|&it| it < 510), "{each_scrape:?}");
    assert_eq!(each_scrape[5], 0);
    assert_eq!(fleet.stopped_names(), [format!("c{}", COUNT - 1)]);
}

#[test]
fn a_file_of_countless_small_values_takes_bounded_memory() {
    let mut fleet = Fleet::new();
    let labels: String = (0..200_000).map(|it| format!(r#""{it}":"v","#)).collect();
    fleet.write(
        &format!("var/lib/docker/containers/{:064x}/config.v2.json", 1),
        &format!(r#"{{"Name":"a","Config":{{"Labels":{{{labels}"z":"v"}}}}}}"#),
    );
    let namespaces = "{},".repeat(400_000);
    fleet.write(
        &format!("run/containers/storage/overlay-containers/{:064x}/userdata/config.json", 2),
        &format!(r#"{{"annotations":{{"io.kubernetes.cri-o.Name":"b"}},"linux":{{"namespaces":[{namespaces}{{}}]}}}}"#),
    );
    let paths = [format!("/docker/{:064x}", 1), format!("/crio-{:064x}", 2)];
    let handles = paths.map(|path| fleet.track(&path));
    let peak = measure(|| fleet.resolver.refresh()).bytes_max;
    assert!(peak < 16 << 20, "{peak} bytes");
    let [docker, crio] = handles.map(|handle| fleet.identity(handle).metadata().unwrap());
    let dropped = fleet.telemetry.labels_dropped.get() as usize;
    assert_eq!(docker.labels.iter().count() + dropped, 200_001);
    assert_eq!(*crio.name, *b"b");
}

#[test]
fn each_user_has_a_store_of_their_own() {
    let mut fleet = Fleet::new();
    let account = |uid| format!("u{uid}:x:{uid}:1::/home/{uid}:\n");
    fleet.write("etc/passwd", &(1..=20).map(account).collect::<String>());
    let mut handles = Vec::new();
    for (uid, index) in (0..60).map(|index| (index % 20 + 1, index)) {
        let folder = format!("home/{uid}/.local/share/docker/containers/{index:064x}");
        let config = format!(r#"{{"Name":"{uid}"}}"#);
        fleet.write(&format!("{folder}/config.v2.json"), &config);
        let path = format!("/user.slice/user-{uid}.slice/docker-{index:064x}.scope");
        handles.push((uid, fleet.track(&path)));
    }
    fleet.resolver.refresh();
    for (uid, handle) in handles {
        assert_eq!(fleet.identity(handle).title(), uid.to_string().as_bytes());
    }
}
