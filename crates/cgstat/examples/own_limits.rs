//! Prints what this process may use, which limit decides each figure, and what cannot be seen.

use cgstat::Budget;

fn main() -> cgstat::Result<()> {
    let budget = Budget::current()?;
    println!(
        "memory limit      {} MiB ({})",
        budget.memory_limit() >> 20,
        budget.memory_limit_bound(),
    );
    println!(
        "memory available  {} MiB ({})",
        budget.memory_available() >> 20,
        budget.memory_available_bound(),
    );
    println!(
        "CPUs              {} ({})",
        budget.cpus(),
        budget.cpus_bound()
    );
    println!("threads           {}", budget.threads());
    for unseen in budget.unseen() {
        println!("note              {unseen}");
    }
    Ok(())
}
