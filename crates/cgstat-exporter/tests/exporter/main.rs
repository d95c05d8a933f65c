//! Runs the exporter as its users do.

mod http;
mod lifecycle;
mod support;
