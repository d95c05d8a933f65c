//! Prints the metrics of the cgroups at the given paths, and again each time Enter is pressed.
//!
//!     cargo run --example export_metrics --features prometheus -- /system.slice /user.slice

use std::error::Error;
use std::{env, io};

use cgstat::Hierarchy;
use cgstat::prometheus::Collector;
use prometheus::{Registry, TextEncoder};

fn main() -> Result<(), Box<dyn Error>> {
    let hierarchy = Hierarchy::discover()?;
    let registry = Registry::new();
    let paths: Vec<_> = env::args_os().skip(1).collect();
    if paths.is_empty() {
        registry.register(Box::new(Collector::new(hierarchy.current()?)))?;
    }
    for path in paths {
        let collector = Collector::builder(hierarchy.cgroup(&path)?)
            .label("cgroup", path.to_string_lossy())
            .build()?;
        registry.register(Box::new(collector))?;
    }
    loop {
        // A server would do this for each request to /metrics.
        println!(
            "{}",
            TextEncoder::new().encode_to_string(&registry.gather())?
        );
        if io::stdin().read_line(&mut String::new())? == 0 {
            return Ok(());
        }
    }
}
