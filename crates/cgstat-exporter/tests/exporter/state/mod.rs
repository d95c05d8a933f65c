//! Containers' states, last exits and restarts, and Podman's health.

mod docker;
#[cfg(feature = "podman-labels")]
mod podman;

use std::fs;
use std::time::{Duration, UNIX_EPOCH};

use serde_json::{Value, json};

use crate::support::{Exporter, Rootfs, Scrape, eventually};

const STATE: &str = "cgstat_container_state";
const NEVER: &str = "0001-01-01T00:00:00Z";

fn id(number: u32) -> String {
    format!("{number:064x}")
}

fn time(seconds: f64) -> String {
    humantime::format_rfc3339_nanos(UNIX_EPOCH + Duration::from_secs_f64(seconds)).to_string()
}

/// `base` with the fields of `changes`.
fn with(mut base: Value, changes: Value) -> Value {
    for (key, value) in changes.as_object().unwrap() {
        base[key] = value.clone();
    }
    base
}

/// The state, the restarts, and the last exit's code, reason and time. `-` is for what is absent.
fn life(scrape: &Scrape, name: &str) -> String {
    let of_name = [("name", name)];
    let number = |family| scrape.value(family, &of_name).map(|it| it.to_string());
    let label = |family, label| {
        assert_eq!(scrape.value(family, &of_name)?, 1.0);
        Some(scrape.select(family, &of_name)[0].label(label).to_owned())
    };
    let parts = [
        label(STATE, "state"),
        number("cgstat_container_auto_restarts_total"),
        number("cgstat_container_last_exit_code"),
        label("cgstat_container_last_exit_reason", "reason"),
        number("cgstat_container_last_exit_time_seconds"),
    ];
    parts.map(|part| part.unwrap_or("-".into())).join(" ")
}

/// The labels of the one state series, but for the state.
fn stable_labels(scrape: &Scrape) -> String {
    let [sample] = scrape.select(STATE, &[])[..] else {
        panic!("not one state in {}", scrape.text)
    };
    let labels = sample.labels.iter().filter(|(name, _)| *name != "state");
    let labels: Vec<_> = labels.map(|(name, it)| format!("{name}={it}")).collect();
    labels.join(" ")
}

impl Rootfs {
    /// Makes its procfs that of a whole host.
    fn show_processes(&self) {
        self.write("/proc/2/comm", "kthreadd\n");
    }

    /// A process that is in no container's cgroup, and whose parent has these arguments.
    fn child_process(&self, pid: u32, parents_arguments: &str) {
        self.process(pid, "/user.slice");
        self.write(&format!("/proc/{pid}/status"), "Pid:\t0\nPPid:\t99\n");
        self.write("/proc/99/cmdline", parents_arguments.replace(' ', "\0"));
    }
}
