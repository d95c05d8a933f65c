//! `--top`: the overview in a terminal, or once as plain text.
//!
//! Only `live/` knows of terminals and of ratatui.

mod headings;
#[cfg(feature = "top")]
mod live;
mod plain;

use std::sync::Arc;
use std::thread;

use crate::Error;
use crate::engine::{Config, Scraper};
use crate::metrics::Collector;
use crate::overview::{Baseline, Depth, MIN_SPAN, Overview};
use crate::telemetry::Telemetry;
#[cfg(feature = "top")]
pub use live::{has_screen, live};

/// The table over one second, and then what needs attention.
pub fn once(mut config: Config) -> Result<String, Error> {
    if !cfg!(feature = "top") {
        log::warn!(
            "the table is printed once and is not live, because this exporter was built without the Cargo feature `top`"
        );
    }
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
