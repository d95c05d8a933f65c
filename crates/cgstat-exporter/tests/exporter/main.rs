//! Runs the exporter as its users do.

mod access;
mod http;
mod lifecycle;
mod load;
mod support;
