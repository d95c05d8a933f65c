//! Docker's API, which alone has the results of its health checks. Only `--docker.host` turns it on.

mod client;
mod daemon;
mod endpoint;
mod failure;
mod follower;
mod messages;
mod table;

pub use daemon::Daemon;
pub use endpoint::Endpoint;
