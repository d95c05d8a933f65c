//! The host's cgroups, as the source of the collector thread.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc;

use super::config::Config;
use super::flight::Source;
use super::scraper::{ScrapeError, Scraper};
use crate::expose::status;
use crate::metrics::Snapshot;
use crate::telemetry::{Degradation, Telemetry};

pub struct Cgroups {
    pub config: Config,
    pub held_files: usize,
    pub telemetry: Arc<Telemetry>,
    pub scraper: Option<Scraper>,
    /// Tells start-up, once, whether there are cgroups at all.
    pub discovered: mpsc::UnboundedSender<Result<(), ScrapeError>>,
}

impl Cgroups {
    fn open(&self) -> Result<Scraper, ScrapeError> {
        let telemetry = self.telemetry.clone();
        let mut scraper = Scraper::new(self.config.clone(), self.held_files, telemetry)?;
        scraper.serve();
        Ok(scraper)
    }
}

impl Source for Cgroups {
    /// One collection says what was found, and prepares what later ones reuse.
    fn prepare(&mut self) {
        let opened = self.open().map(|scraper| self.scraper = Some(scraper));
        let is_open = opened.is_ok();
        let _ = self.discovered.send(opened);
        if is_open {
            // A failure has been logged.
            let _ = self.collect().map(|snapshot| status::log(&snapshot));
        }
    }

    fn tend(&mut self) -> Option<Duration> {
        // Taken out for the same reason as below.
        let mut scraper = self.scraper.take()?;
        let rest = scraper.discover();
        self.scraper = Some(scraper);
        rest
    }

    fn collect(&mut self) -> Result<Arc<Snapshot>, ScrapeError> {
        // Taken out, so that a panic drops a scraper that may be half-way through a change.
        let scraper = self.scraper.take().map_or_else(|| self.open(), Ok);
        let result = scraper.and_then(|mut scraper| {
            let result = scraper.collect();
            self.scraper = Some(scraper);
            result
        });
        if let Err(error) = &result {
            let message = format_args!("scrapes fail: {error}");
            (self.telemetry.degraded).begin(Degradation::Collection, message);
        }
        result
    }
}
