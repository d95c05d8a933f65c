//! The HTTP server: one thread for all connections, and one that collects.

mod accept;
mod access;
mod body;
mod connections;
mod descriptors;
mod hangup;
mod headers;
mod healthcheck;
mod listen;
mod refusals;
mod routes;
mod socket;
mod status;
#[cfg(test)]
mod tests;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::Error;
use crate::engine::flight::Flight;
use crate::engine::{Cgroups, Config};
use crate::lock::lock;
use crate::logging;
use crate::telemetry::Telemetry;
use access::Access;
use connections::{Connections, Limits};
use descriptors::Descriptors;
pub use hangup::HeldHangup;
pub use healthcheck::check_health;
pub use listen::{Address, Listen};
use refusals::Refusals;
pub use routes::HEALTH_PATH;
use routes::Paths;

/// How long serving waits to hear that there are cgroups, so that their absence is the only line.
const DISCOVERY_TIME: Duration = Duration::from_secs(1);
/// How long responses under way may take once a signal has come.
const DRAIN_TIME: Duration = Duration::from_secs(1);

#[derive(Clone, Debug)]
pub struct Options {
    pub listen: Listen,
    /// Goes before every path. Empty, or with a slash only at its start.
    pub path_prefix: String,
    pub metrics_path: String,
    pub access_file: Option<PathBuf>,
    pub max_connections: usize,
}

/// What all connections share.
struct Server {
    paths: Paths,
    access: Access,
    connections: Connections,
    flight: Arc<Flight>,
    refusals: Refusals,
    pages: status::Pages,
}

/// Serves until SIGTERM or SIGINT.
pub fn run(config: Config, options: Options, hangup: HeldHangup) -> Result<(), Error> {
    // The collector thread is never joined: it may be in a read that does not return.
    runtime()?.block_on(serve(config, options, hangup))
}

fn runtime() -> Result<tokio::runtime::Runtime, String> {
    let built = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build();
    built.map_err(|error| format!("cannot start serving: {error}"))
}

async fn serve(config: Config, options: Options, hangup: HeldHangup) -> Result<(), Error> {
    let mut hangups = hangup.listen()?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let descriptors = Descriptors::claim(options.max_connections)?;
    let telemetry = Arc::new(Telemetry::new()?);
    logging::count_drops_in(&telemetry.log_lines_dropped);
    let access = Access::load(options.access_file.as_deref(), &telemetry)?;
    let listeners = options.listen.bind()?;

    let refusals = Refusals::new(&telemetry.requests_refused);
    let (discovered, mut discovery) = mpsc::unbounded_channel();
    let source = Cgroups {
        config,
        held_files: descriptors.held_files,
        telemetry,
        scraper: None,
        discovered,
    };
    let server = Arc::new(Server {
        paths: Paths::new(&options.path_prefix, &options.metrics_path),
        access,
        connections: Connections::new(Limits::with_connections(descriptors.connections)),
        flight: Flight::start(source).map_err(|error| {
            format!("cannot start a thread: {error}; raise pids.max or ulimit -u")
        })?,
        refusals,
        pages: status::Pages::default(),
    });

    let serving = async {
        if let Ok(Some(Err(error))) = timeout(DISCOVERY_TIME, discovery.recv()).await {
            return error;
        }
        if descriptors.connections < options.max_connections {
            let most = descriptors.connections;
            log::warn!("the limit on open files (ulimit -n) leaves room for {most} connections");
        }
        // Dropped on a signal, which closes the listeners.
        let mut accepting = JoinSet::new();
        for listener in listeners {
            if let Ok(address) = listener.local_addr() {
                let rules = server.access.rules();
                let (scheme, path) = (rules.scheme(), &server.paths.metrics);
                log::info!("listening on {scheme}://{address}{path}{}", rules.demands());
            }
            accepting.spawn(accept::accept(listener, server.clone()));
        }
        match discovery.recv().await {
            Some(Err(error)) => error,
            _ => std::future::pending().await,
        }
    };
    let reloading = async {
        while hangups.recv().await.is_some() {
            server.access.reload();
        }
        std::future::pending().await
    };
    let signal = tokio::select! {
        never = reloading => never,
        error = serving => return Err(error.into()),
        _ = terminate.recv() => "SIGTERM",
        _ = interrupt.recv() => "SIGINT",
    };
    log::info!("stopping on {signal}");
    let _ = timeout(DRAIN_TIME, server.connections.drain()).await;
    Ok(())
}
