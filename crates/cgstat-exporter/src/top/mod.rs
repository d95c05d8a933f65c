//! `--top`: the overview in a terminal, or once as plain text.
//!
//! Only `live/` knows of terminals and of ratatui.

mod headings;
mod live;
mod plain;

use std::io::{self, IsTerminal};
use std::sync::Arc;
use std::thread;

use nix::sys::resource::{Resource, getrlimit};

use crate::Error;
use crate::engine::{Config, Scraper};
use crate::metrics::Collector;
use crate::overview::{Baseline, Depth, MIN_SPAN, Overview};
use crate::telemetry::Telemetry;

/// For what is open besides held files.
const RESERVED_DESCRIPTORS: u64 = 64;

/// Whether standard output can show a table that changes.
pub fn has_screen() -> bool {
    io::stdout().is_terminal() && std::env::var_os("TERM").is_none_or(|it| it != "dumb")
}

/// Runs until the user or a signal ends it. `on_listening` is called once signals are handled.
pub fn live(config: Config, on_listening: impl FnOnce()) -> Result<(), Error> {
    let (limit, _) = getrlimit(Resource::RLIMIT_NOFILE).unwrap_or_default();
    let spare = limit.saturating_sub(RESERVED_DESCRIPTORS);
    let spare = spare.try_into().unwrap_or(usize::MAX);
    live::run(Observer::new(config, spare)?, on_listening)
}

/// The table over one second, and then what needs attention.
pub fn once(mut config: Config) -> Result<String, Error> {
    // Watches and peaks serve only those who stay.
    config.collectors.set(Collector::Peaks, false);
    config.max_watches = Some(0);
    let mut observer = Observer::new(config, 0)?;
    observer.look(Depth::Workloads)?;
    thread::sleep(MIN_SPAN);
    Ok(plain::text(&observer.look(Depth::Workloads)?))
}

/// Reads the host itself, as an exporter would.
struct Observer {
    scraper: Scraper,
    last: Option<Baseline>,
}

impl Observer {
    fn new(config: Config, spare_descriptors: usize) -> Result<Self, Error> {
        let mut scraper = Scraper::new(config, spare_descriptors, Arc::new(Telemetry::new()?))?;
        // Sizes and health come from threads that work between two looks.
        scraper.serve();
        let last = None;
        Ok(Self { scraper, last })
    }

    /// Its rates are over the time since the last look.
    fn look(&mut self, depth: Depth) -> Result<Overview, Error> {
        let snapshot = self.scraper.collect()?;
        let (overview, baseline) = Overview::new(&snapshot, self.last.as_ref(), depth);
        self.last = Some(baseline);
        Ok(overview)
    }
}
