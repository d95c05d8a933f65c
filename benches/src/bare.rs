//! The least that a held view can cost: its system calls, with nothing parsed.
//!
//! No list of them is kept here, because it would drift from the library. The program instead runs
//! itself under strace, and repeats the calls that it sees.

use std::collections::HashMap;
use std::fs::File;
use std::hint::black_box;
use std::io::Write;
use std::path::PathBuf;
use std::process::Command;
use std::time::Instant;

use nix::sched::sched_getaffinity;
use nix::sys::stat::fstat;
use nix::sys::uio::pread;
use nix::unistd::Pid;

use crate::{Case, Group};

pub const NAME: &str = "bare reads";

/// Set for the copy of the program that runs under strace.
const TRACED: &str = "CGSTAT_BENCH_TRACED";

/// A system call. `F` is a file's path, or the file once it is open.
enum Call<F = PathBuf> {
    Pread {
        file: F,
        len: usize,
        offset: i64,
    },
    Stat(F),
    Affinity,
    /// Most hosts read the clock without a system call, and then it counts as the library's work.
    Clock,
}

/// Gives each group a case that makes the system calls of its `held` case.
pub fn add_to(groups: &mut [Group]) {
    if std::env::var_os(TRACED).is_some() {
        run_between_marks(groups);
        std::process::exit(0);
    }
    let Some(trace) = trace() else {
        return eprintln!("skipped: the views' bare reads, which need strace");
    };
    for group in groups {
        let calls = calls_of(group.name, &trace);
        group.source += &format!(", {} system calls when held", calls.len());
        group.cases.push(Case::new(NAME, move || repeat(&calls)));
    }
}

/// Runs each `held` case once, between two writes that show in the trace.
fn run_between_marks(groups: &[Group]) {
    let mut marks = File::create("/dev/null").unwrap();
    for group in groups {
        let held = group.cases.iter().find(|case| case.name == "held");
        let mut runner = (held.unwrap().runner)();
        runner(1);
        marks.write_all(group.name.as_bytes()).unwrap();
        runner(1);
        marks.write_all(group.name.as_bytes()).unwrap();
    }
}

fn trace() -> Option<String> {
    let mut strace = Command::new("strace");
    strace.args(["-y", "-o", "/proc/self/fd/1"]);
    let traced = strace.arg(std::env::current_exe().unwrap()).env(TRACED, "");
    let output = traced.output().ok()?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "under strace: {complaint}");
    Some(String::from_utf8(output.stdout).unwrap())
}

fn calls_of(group: &str, trace: &str) -> Vec<Call> {
    let mark = format!("</dev/null>, {group:?}");
    let from_mark = trace.lines().skip_while(|line| !line.contains(&mark));
    let lines = from_mark.skip(1).take_while(|line| !line.contains(&mark));
    let parse = |line| parse(line).unwrap_or_else(|| panic!("{group}: cannot repeat {line}"));
    let calls: Vec<_> = lines.map(parse).collect();
    assert!(!calls.is_empty(), "{group} is not in the trace");
    calls
}

/// Takes a line like `pread64(3</proc/meminfo>, "MemTotal:"..., 4096, 0) = 1503`.
fn parse(line: &str) -> Option<Call> {
    if line.starts_with("sched_getaffinity(") {
        return Some(Call::Affinity);
    }
    if line.starts_with("clock_gettime(") {
        return Some(Call::Clock);
    }
    let (name, rest) = line.split_once('(')?;
    let (path, rest) = rest.split_once('<')?.1.split_once(">, ")?;
    match name {
        "fstat" | "newfstatat" => return Some(Call::Stat(path.into())),
        "pread64" => {}
        _ => return None,
    }
    let mut arguments = rest.rsplit_once(')')?.0.rsplit(", ");
    Some(Call::Pread {
        file: path.into(),
        offset: arguments.next()?.parse().ok()?,
        len: arguments.next()?.parse().ok()?,
    })
}

fn repeat(calls: &[Call]) -> impl FnMut() + Send + use<> {
    // A read at an offset is cheap only on the descriptor that has read up to there.
    let mut files = HashMap::new();
    let mut longest = 0;
    let open = |call: &Call| match *call {
        Call::Pread {
            ref file,
            len,
            offset,
        } => {
            longest = len.max(longest);
            let open = || crate::forever(File::open(file).unwrap());
            let file = *files.entry(file.clone()).or_insert_with(open);
            Call::Pread { file, len, offset }
        }
        Call::Stat(ref dir) => Call::Stat(crate::forever(File::open(dir).unwrap())),
        Call::Affinity => Call::Affinity,
        Call::Clock => Call::Clock,
    };
    let calls: Vec<_> = calls.iter().map(open).collect();
    let mut buffer = vec![0; longest];
    move || {
        for call in &calls {
            match *call {
                Call::Pread { file, len, offset } => {
                    black_box(pread(file, &mut buffer[..len], offset).unwrap());
                }
                Call::Stat(dir) => _ = black_box(fstat(dir).unwrap()),
                Call::Affinity => _ = black_box(sched_getaffinity(Pid::from_raw(0)).unwrap()),
                Call::Clock => _ = black_box(Instant::now()),
            }
        }
    }
}
