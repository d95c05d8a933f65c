//! Runs the exporter as its users do.

mod access;
mod captures;
mod containers;
mod disk;
mod health;
mod host_size;
mod http;
mod lifecycle;
mod load;
mod locating;
mod logging;
mod missing;
mod recovery;
mod selection;
mod state;
mod status_page;
mod support;
mod tree;
mod v1_sources;
mod values;
mod workload_captures;
mod workloads;
