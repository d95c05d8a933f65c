//! Prints each case's allocations and bytes per run.
//!
//! This is a program of its own because the counting allocator would slow the cases that allocate.

const RUNS: u64 = 100;

fn main() {
    for group in cgstat_benches::chosen_groups() {
        println!("\n{} ({})", group.name, group.source);
        for case in &group.cases {
            let mut runner = (case.runner)();
            runner(1);
            let counted = allocation_counter::measure(|| runner(RUNS));
            let [count, bytes] =
                [counted.count_total, counted.bytes_total].map(|total| total as f64 / RUNS as f64);
            println!("  {:<30}{count:>6} allocations{bytes:>8} bytes", case.name);
        }
    }
}
