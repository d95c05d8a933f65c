//! A Prometheus exporter for cgroups and containers, with cAdvisor's metric names.

mod collect;
mod config;
mod descriptors;
mod exits;
mod expose;
mod host;
mod identity;
mod metrics;
mod snapshot;
mod telemetry;
mod tree;

fn main() {}
