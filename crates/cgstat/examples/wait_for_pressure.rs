//! Keeps a cache, and gives half of it up whenever memory gets tight. It runs until it is stopped.

#[cfg(target_os = "linux")]
#[tokio::main(flavor = "current_thread")]
async fn main() -> std::io::Result<()> {
    use std::{io, os::fd::AsRawFd, time::Duration};

    use cgstat::wait::{MemoryWaiter, PressureWaiter, Resource, Trigger};
    use tokio::io::{Interest, unix::AsyncFd};

    const MIB: usize = 1 << 20;
    const RESERVE: u64 = 8 << 20;
    const WANTED: usize = 32;

    /// Waiting is a bonus: most containers refuse triggers, and v1 hosts have none.
    #[expect(unsafe_code, reason = "tokio deprecates its safe constructors")]
    fn register<W: AsRawFd>(waiter: cgstat::Result<W>) -> io::Result<Option<AsyncFd<W>>> {
        let Ok(waiter) = waiter.inspect_err(|error| println!("not waiting: {error}")) else {
            return Ok(None);
        };
        // SAFETY: a waiter owns its descriptor, which stays open and the same until it is dropped.
        let waiter = unsafe { AsyncFd::register_with_interest(waiter, Interest::READABLE) };
        Ok(Some(waiter?))
    }

    /// The next event of any waiter. It is safe to cancel, as `select!` does.
    async fn next<W: AsRawFd, T>(
        waiter: &mut Option<AsyncFd<W>>,
        try_wait: fn(&mut W) -> cgstat::Result<Option<T>>,
    ) -> io::Result<T> {
        let Some(waiter) = waiter else {
            return std::future::pending().await;
        };
        loop {
            let mut ready = waiter.readable_mut().await?;
            match try_wait(ready.get_inner_mut())? {
                Some(event) => return Ok(event),
                None => ready.clear_ready(),
            }
        }
    }

    let me = cgstat::Cgroup::current()?;
    // A window of 2 s needs no privilege.
    let (threshold, window) = (Duration::from_millis(100), Duration::from_secs(2));
    let trigger = Trigger::some(Resource::Memory, threshold, window);
    let mut stalls = register(me.pressure_waiter(trigger))?;
    let mut events = register(me.memory_waiter())?;
    let mut budget = cgstat::Budget::hold()?;
    let mut ticks = tokio::time::interval(Duration::from_millis(50));
    let mut cache = Vec::new();
    println!("watching {}", me.path().display());

    loop {
        let reason = tokio::select! {
            fired = next(&mut stalls, PressureWaiter::try_wait) => {
                format!("stalled for {:?}", fired?.threshold())
            }
            event = next(&mut events, MemoryWaiter::try_wait) => {
                let event = event?;
                // Page cache that fills a limit causes events too, and is no reason to shrink.
                if budget.read()?.memory_available() >= RESERVE {
                    continue;
                }
                format!("met a limit: {event:?}")
            }
            // Under memory.max alone, only this can be relied on to come in time.
            _ = ticks.tick() => {
                let room = budget.read()?.memory_available();
                if room >= 2 * RESERVE && cache.len() < WANTED {
                    cache.push(vec![1_u8; MIB]);
                    println!("grew to {} MiB", cache.len());
                }
                if room >= RESERVE || cache.is_empty() {
                    continue;
                }
                format!("only {room} bytes are left")
            }
        };
        cache.truncate(cache.len() / 2);
        println!("shrank to {} MiB: {reason}", cache.len());
    }
}

#[cfg(not(target_os = "linux"))]
fn main() {
    println!("waiting on a cgroup needs Linux");
}
