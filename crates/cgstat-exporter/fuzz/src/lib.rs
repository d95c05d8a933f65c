//! The exporter is a binary and has no API, so its modules are compiled here once more.

#![allow(dead_code, unfulfilled_lint_expectations, unused_imports)]

#[path = "../../src/cgroups/mod.rs"]
mod cgroups;
#[path = "../../src/clock.rs"]
mod clock;
#[path = "../../src/expose/mod.rs"]
mod expose;
#[path = "../../src/host/mod.rs"]
mod host;
#[path = "../../src/identity/mod.rs"]
mod identity;
#[path = "../../src/invariants.rs"]
pub mod invariants;
#[path = "../../src/lock.rs"]
mod lock;
#[path = "../../src/logging/mod.rs"]
mod logging;
#[path = "../../src/metrics/mod.rs"]
mod metrics;
#[path = "../../src/model/mod.rs"]
mod model;
#[path = "../../src/overview/mod.rs"]
mod overview;
#[path = "../../src/page.rs"]
mod page;
#[path = "../../src/runtimes/mod.rs"]
mod runtimes;
#[path = "../../src/telemetry/mod.rs"]
mod telemetry;
