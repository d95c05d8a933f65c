//! Whether a wake comes in time to save a process that keeps allocating. The guide has the figures.

use std::io::Write;
use std::os::unix::process::ExitStatusExt;
use std::sync::Mutex;
use std::time::Duration;
use std::{env, io, thread};

use cgstat::wait::{Resource, Trigger};
use cgstat::{Budget, Cgroup, Mode};

use super::group::{GUEST, Group, MIB, case, memory_version, run_again};

/// `None` once it has been given up.
static CACHE: Mutex<Option<Vec<Vec<u8>>>> = Mutex::new(Some(Vec::new()));

fn give_up_the_cache() {
    // `println!` would be captured, and lost with the process.
    io::stderr().write_all(b"warned").unwrap();
    *CACHE.lock().unwrap() = None;
}

/// Allocates until it is warned or killed.
fn grow(polls: bool) {
    let mut budget = polls.then(|| Budget::hold().unwrap());
    if !polls {
        let me = Cgroup::current().unwrap();
        let (threshold, window) = (Duration::from_millis(1), Duration::from_millis(500));
        let trigger = Trigger::some(Resource::Memory, threshold, window);
        let mut stalls = me.pressure_waiter(trigger).unwrap();
        let mut events = me.memory_waiter().unwrap();
        thread::spawn(move || stalls.wait(Duration::MAX).map(|_| give_up_the_cache()));
        thread::spawn(move || events.wait(Duration::MAX).map(|_| give_up_the_cache()));
    }
    loop {
        let room = budget
            .as_mut()
            .map(|it| it.read().unwrap().memory_available());
        if room.is_some_and(|room| room < 8 * MIB as u64) {
            return give_up_the_cache();
        }
        let entry = std::hint::black_box(vec![1_u8; MIB]);
        match &mut *CACHE.lock().unwrap() {
            Some(cache) => cache.push(entry),
            None => return,
        }
    }
}

/// Prints how many of `$CGSTAT_RUNS` runs are killed, and how many of those had had no warning.
#[test]
#[ignore = "needs a test guest"]
fn memory_high_or_polling_warns_in_time() {
    if let Some(case) = case() {
        return grow(case == "polling");
    }
    let runs = env::var("CGSTAT_RUNS").map_or(1, |runs| runs.parse().unwrap());
    let killed = |case: &str| {
        let (mut killed, mut unwarned) = (0, 0);
        for _ in 0..runs {
            let group = Group::new("cgstat-too-late");
            group.limit_memory(32 * MIB);
            if case == "memory.high" {
                group.set("memory.high", 24 * MIB);
            }
            let output = run_again(case, &format!(r#"{} exec "$@""#, group.joining()));
            let is_killed = output.status.signal() == Some(9);
            let is_warned = output.stderr.starts_with(b"warned");
            assert!(
                is_killed || (is_warned && output.status.success()),
                "{output:?}"
            );
            killed += u32::from(is_killed);
            unwarned += u32::from(!is_warned);
        }
        println!("{case}: killed in {killed} of {runs} runs, {unwarned} before the first warning");
        killed
    };
    if GUEST.mode() == Mode::V2 {
        // This one is a race, so it is only reported.
        killed("memory.max");
        assert_eq!(killed("memory.high"), 0);
    }
    if memory_version().is_some() {
        assert_eq!(killed("polling"), 0);
    }
}
