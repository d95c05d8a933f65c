//! Prints what each crate says of this process's room, and then takes memory to find the truth.
//!
//! Each line of answers is a crate, its memory limit and available memory in bytes, and its CPUs,
//! with `-` for no answer. An empty line ends them. After that, each line on standard input makes
//! it take 1 MiB more and print an empty line. `library/compare` runs it in guests.

use std::hint::black_box;
use std::io;

use cgstat_benches::answers;

fn main() {
    let standard = answers::Answer {
        memory_limit: None,
        memory_available: None,
        cpus: Some(std::thread::available_parallelism().unwrap().get() as f64),
    };
    for (name, answer) in [
        ("cgstat", Some(answers::cgstat())),
        ("sysinfo", Some(answers::sysinfo())),
        ("cgroups-rs", Some(answers::cgroups_rs()())),
        ("cgroupfs", answers::cgroupfs().map(|read| read())),
        ("std", Some(standard)),
    ] {
        if let Some(answer) = answer {
            let (limit, available) = (show(answer.memory_limit), show(answer.memory_available));
            println!("{name} {limit} {available} {}", show(answer.cpus));
        }
    }
    println!();
    for _ in io::stdin().lines() {
        black_box(vec![1_u8; 1 << 20].leak());
        println!();
    }
}

fn show(figure: Option<impl ToString>) -> String {
    figure.map_or("-".into(), |figure| figure.to_string())
}
