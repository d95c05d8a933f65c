//! Prints a cgroup's CPU use, throttling and working set once a second.
//!
//! `cargo run --example sample_service -- /system.slice/cron.service [SAMPLES]`

use std::error::Error;
use std::time::Duration;

use cgstat::Hierarchy;

fn main() -> Result<(), Box<dyn Error>> {
    let mut arguments = std::env::args().skip(1);
    let path = arguments
        .next()
        .ok_or("usage: sample_service CGROUP [SAMPLES]")?;
    let samples: u32 = arguments.next().map_or(Ok(10), |count| count.parse())?;

    let service = Hierarchy::discover()?.cgroup(path)?;
    let mut before = service.cpu()?;
    println!("{:>8} {:>11} {:>10}", "CPUs", "throttled %", "memory MiB");
    for _ in 0..samples {
        std::thread::sleep(Duration::from_secs(1));
        let now = service.cpu()?;
        let rate = now.since(&before);
        let memory = service
            .memory()
            .ok()
            .and_then(|memory| memory.working_set());
        println!(
            "{:>8} {:>11} {:>10}",
            cell(rate.cpus()),
            cell(rate.throttled_share().map(|share| share * 100.0)),
            cell(memory.map(|bytes| bytes as f64 / f64::from(1 << 20))),
        );
        before = now;
    }
    Ok(())
}

fn cell(figure: Option<f64>) -> String {
    figure.map_or("-".into(), |figure| format!("{figure:.2}"))
}
