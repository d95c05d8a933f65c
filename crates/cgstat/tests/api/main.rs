//! Tests of the public API, on captured trees and on trees of ordinary files.

#[cfg(all(target_os = "linux", not(cgstat_portable)))]
mod allocations;
mod budget;
#[path = "../catalog/mod.rs"]
mod catalog;
#[cfg(feature = "prometheus")]
mod collector;
mod concurrency;
mod conversions;
mod coverage;
mod errors;
mod formats;
mod held;
#[cfg(all(target_os = "linux", not(cgstat_portable)))]
mod linux;
mod mounts;
mod rates;
mod reading;
mod relatives;
mod round_trip;
mod samples;
#[cfg(feature = "serde")]
mod shapes;
mod support;
mod view;
#[cfg(feature = "serde")]
mod view_shapes;
#[cfg(all(target_os = "linux", not(cgstat_portable)))]
mod waiting;
