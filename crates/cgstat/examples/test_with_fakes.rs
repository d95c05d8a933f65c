//! Tests two decisions of a service against a fake host. It passes on any machine.
//!
//! `cargo run --features fake --example test_with_fakes`

use std::io;
use std::time::Duration;

use cgstat::fake::FakeHost;
use cgstat::{Cgroup, HeldCgroup, Throttling};

const MIB: u64 = 1 << 20;

/// The code under test. In production it gets `Cgroup::current()`.
struct Service {
    cgroup: HeldCgroup,
    last: Throttling,
}

impl Service {
    fn new(cgroup: &Cgroup) -> cgstat::Result<Self> {
        let mut cgroup = cgroup.hold()?;
        let last = cgroup.throttling()?;
        Ok(Self { cgroup, last })
    }

    fn may_cache(&mut self, bytes: u64) -> cgstat::Result<bool> {
        let available = self.cgroup.budget()?.memory_available();
        Ok(bytes <= available.saturating_sub(8 * MIB))
    }

    fn should_shed_load(&mut self) -> cgstat::Result<bool> {
        let now = self.cgroup.throttling()?;
        let share = now.since(&self.last).share();
        self.last = now;
        Ok(share.is_some_and(|share| share > 0.5))
    }
}

// In your crate, mark this and the next with #[test].
fn the_cache_yields_to_a_sidecar() -> io::Result<()> {
    let host = FakeHost::new(4096 * MIB, 8)?;
    host.cgroup("/pod")?.set_memory_max(160 * MIB)?;
    let sidecar = host.cgroup("/pod/sidecar")?;
    let mut service = Service::new(&host.cgroup("/pod/app")?.open()?)?;

    sidecar.set_page_cache(50 * MIB)?;
    assert!(service.may_cache(120 * MIB)?);
    sidecar.set_anon(100 * MIB)?;
    assert!(!service.may_cache(120 * MIB)?);
    Ok(())
}

fn load_is_shed_while_the_pod_is_throttled() -> io::Result<()> {
    let host = FakeHost::new(4096 * MIB, 8)?;
    let pod = host.cgroup("/pod")?;
    pod.set_cpu_quota(0.5)?;
    let mut service = Service::new(&host.cgroup("/pod/app")?.open()?)?;

    // A second is ten periods of the quota. Nine run out, and then none.
    pod.add_throttling(10, 9, Duration::from_millis(450))?;
    host.advance(Duration::from_secs(1))?;
    assert!(service.should_shed_load()?);

    pod.add_throttling(10, 0, Duration::ZERO)?;
    host.advance(Duration::from_secs(1))?;
    assert!(!service.should_shed_load()?);
    Ok(())
}

fn main() -> io::Result<()> {
    the_cache_yields_to_a_sidecar()?;
    load_is_shed_while_the_pod_is_throttled()?;
    println!("both tests passed");
    Ok(())
}
