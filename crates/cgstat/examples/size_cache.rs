//! Grows a cache for as long as there is room for it.

const MIB: usize = 1 << 20;
/// Left free for the rest of the program, and for whatever else grows between two readings.
const RESERVE: usize = 8 * MIB;
/// The cache has no use for more entries than this, however large the machine.
const WANTED: usize = 512;

fn main() -> cgstat::Result<()> {
    // A held budget keeps its files open, which makes it cheap to ask before each entry.
    let mut budget = cgstat::Budget::hold()?;
    let mut cache = Vec::new();
    while cache.len() < WANTED && budget.read()?.memory_available() >= (MIB + RESERVE) as u64 {
        // Memory counts as used only once it is written, so zeros would not do here.
        cache.push(vec![1_u8; MIB]);
    }

    let last = budget.read()?;
    println!("cached {} MiB", std::hint::black_box(&cache).len());
    println!("bound by {}", last.memory_available_bound());
    Ok(())
}
