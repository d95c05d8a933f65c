//! Podman's own records, which it keeps beside the storage library's.

mod database;
mod places;

pub use database::Database;
