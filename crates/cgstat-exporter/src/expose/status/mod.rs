//! Answers "is it working?" in the log at start-up, and "is my host well?" on the page at `/`.

mod html;
mod page;
mod table;
#[cfg(test)]
mod tests;

use crate::metrics::{Collector, Contents, Snapshot, Summary};
use crate::model::RuntimeStatus;
use crate::overview::words::count;
pub use page::{SCRIPT, Setting, page};

const NAME: &str = env!("CARGO_PKG_NAME");
const VERSION: &str = env!("CARGO_PKG_VERSION");

pub fn log(snapshot: &Snapshot) {
    let summary = &snapshot.summary;
    log::info!("collectors: {}", collectors_on(snapshot));
    for runtime in &summary.runtimes {
        log::info!("{}: {}", runtime.name, naming(runtime));
    }
    let (found, cost) = (found(summary), cost(snapshot));
    log::info!(
        "{NAME} {VERSION} found {found} (cgroup {}); {cost}",
        summary.mode
    );
}

fn facts(snapshot: &Snapshot) -> [(&'static str, String); 6] {
    let summary = &snapshot.summary;
    [
        ("Cgroup mode", summary.mode.into()),
        ("Found", found(summary)),
        ("Runtimes", runtimes(summary)),
        ("Last scrape", cost(snapshot)),
        ("Collectors on", collectors_on(snapshot)),
        ("Collectors off", collectors(snapshot, false)),
    ]
}

fn found(summary: &Summary) -> String {
    format!(
        "{} and {}",
        count(summary.cgroups as u64, "cgroup"),
        count(summary.containers as u64, "container")
    )
}

fn cost(snapshot: &Snapshot) -> String {
    let Summary {
        duration, cpu_time, ..
    } = snapshot.summary;
    format!(
        "{} series read in {duration:.1?}, with {cpu_time:.1?} of CPU",
        snapshot.series()
    )
}

fn naming(runtime: &RuntimeStatus) -> String {
    format!(
        "{} of {} containers named",
        runtime.named,
        runtime.named + runtime.unnamed
    )
}

fn runtimes(summary: &Summary) -> String {
    let describe = |runtime: &RuntimeStatus| format!("{} ({})", runtime.name, naming(runtime));
    list(summary.runtimes.iter().map(describe))
}

/// Says so if flags leave out some of their families.
fn collectors_on(snapshot: &Snapshot) -> String {
    let names = collectors(snapshot, true);
    let [kept, all] = [*snapshot.contents(), Contents::from(snapshot.collectors())]
        .map(|it| it.families().iter().count());
    match kept < all {
        true => format!("{names} ({kept} of their {all} families)"),
        false => names,
    }
}

fn collectors(snapshot: &Snapshot, on: bool) -> String {
    let chosen = Collector::ALL
        .iter()
        .filter(|&&it| snapshot.collectors().has(it) == on);
    list(chosen.map(|collector| collector.name().into()))
}

fn list(items: impl Iterator<Item = String>) -> String {
    items
        .reduce(|list, item| list + ", " + &item)
        .unwrap_or_else(|| "none".into())
}
