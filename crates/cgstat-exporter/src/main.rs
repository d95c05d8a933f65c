//! A Prometheus exporter for cgroups and containers, with cAdvisor's metric names.

mod cgroups;
mod cli;
mod clock;
mod engine;
mod expose;
mod host;
mod identity;
#[cfg(test)]
mod invariants;
mod lock;
// Parts of this and of `overview` serve only the live view. The default build finds dead code.
#[cfg_attr(not(feature = "top"), allow(dead_code))]
mod logging;
mod metrics;
mod model;
#[cfg_attr(not(feature = "top"), allow(dead_code, unused_imports))]
mod overview;
mod page;
mod runtimes;
mod serve;
mod telemetry;
mod top;

use std::io::{self, Write};
use std::process::ExitCode;
use std::sync::Arc;

use cli::Action;
use engine::{Config, Scraper};
use expose::TextChunks;
use serve::HeldHangup;
use telemetry::Telemetry;

/// Its text is one line that names the cause and, where there is one, the cure.
type Error = Box<dyn std::error::Error + Send + Sync>;

const EXIT_USAGE: u8 = 2;

fn main() -> ExitCode {
    // A huge page under a stack or a heap would take 2 MiB of a memory limit for nothing.
    let _ = nix::sys::prctl::set_thp_disable(true);
    let code = run_command_line(HeldHangup::hold());
    logging::flush();
    code
}

fn run_command_line(hangup: HeldHangup) -> ExitCode {
    let invocation = match cli::parse(std::env::args_os().skip(1)) {
        Ok(invocation) => invocation,
        Err(error) => {
            logging::init(logging::Options::default());
            log::error!("{error}");
            return ExitCode::from(EXIT_USAGE);
        }
    };
    logging::init(invocation.log);
    if let Some(notice) = invocation.notice {
        log::info!("{notice}");
    }
    for warning in invocation.warnings {
        log::warn!("{warning}");
    }
    match run(invocation.action, hangup) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            log::error!("{error}");
            ExitCode::FAILURE
        }
    }
}

fn run(action: Action, hangup: HeldHangup) -> Result<(), Error> {
    match action {
        Action::Serve(config, web) => serve::run(*config, web, hangup),
        Action::Once(config) => {
            // Its output may wait for a reader, and should end with its terminal.
            drop(hangup);
            scrape_once(*config)
        }
        #[cfg(feature = "top")]
        Action::Top(config) if top::has_screen() => top::live(*config, || drop(hangup)),
        Action::Top(config) => {
            drop(hangup);
            print([top::once(*config)?])
        }
        Action::Healthcheck(listen) => {
            let missing = "found no running exporter; name its address with --web.listen-address";
            serve::check_health(&listen.or_else(cli::running_exporter).ok_or(missing)?)
        }
        Action::Print(text) => print([text]),
    }
}

fn scrape_once(mut config: Config) -> Result<(), Error> {
    // Watches serve only the scrapes that follow.
    config.max_watches = Some(0);
    let mut scraper = Scraper::new(config, 0, Arc::new(Telemetry::new()?))?;
    print(TextChunks::new(scraper.collect()?))
}

fn print(chunks: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Result<(), Error> {
    // Where both go to one place, no warning lands in the middle of the output.
    logging::flush();
    let mut stdout = io::stdout().lock();
    let written = chunks
        .into_iter()
        .try_for_each(|chunk| stdout.write_all(chunk.as_ref()));
    match written.and_then(|()| stdout.flush()) {
        // A reader such as `head` has seen enough.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        Err(error) => Err(format!("cannot write to standard output: {error}").into()),
        Ok(()) => Ok(()),
    }
}
