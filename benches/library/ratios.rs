//! Prints each case's time, and the ratios between cases.
//!
//! A shared machine drifts by more than some cases differ. So the cases of a group take turns in
//! short bursts, and a ratio is the median over rounds of two bursts of the same round.

use std::time::{Duration, Instant};

use cgstat_benches::{Comparison, Group, Ratio, Runner};

const BURST: Duration = Duration::from_micros(500);

/// `CGSTAT_BENCH_ROUNDS` overrides this. A clock that counts instructions needs only a few.
const ROUNDS: usize = 400;

fn main() {
    for group in cgstat_benches::chosen_groups() {
        println!("\n{} ({})", group.name, group.source);
        let times = measure(&group);
        for (case, times) in group.cases.iter().zip(&times) {
            println!(
                "  {:<30}{:>10.0} ns",
                case.name,
                quartiles(times.clone())[1]
            );
        }
        for comparison in &group.comparisons {
            report(&group, comparison, &times);
        }
    }
}

/// Nanoseconds per run, by case and round.
fn measure(group: &Group) -> Vec<Vec<f64>> {
    let mut runners: Vec<_> = group.cases.iter().map(|case| (case.runner)()).collect();
    let counts: Vec<_> = runners.iter_mut().map(runs_per_burst).collect();
    let mut times = vec![Vec::new(); runners.len()];
    let mut order: Vec<_> = (0..runners.len()).collect();
    let rounds = std::env::var("CGSTAT_BENCH_ROUNDS");
    for _ in 0..rounds.map_or(ROUNDS, |it| it.parse().expect("CGSTAT_BENCH_ROUNDS")) {
        order.reverse();
        for &index in &order {
            times[index].push(time(&mut runners[index], counts[index]));
        }
    }
    times
}

fn runs_per_burst(runner: &mut Runner) -> u64 {
    let best = (0..5).map(|_| time(runner, 20)).fold(f64::MAX, f64::min);
    (BURST.as_nanos() as f64 / best).ceil() as u64
}

fn time(runner: &mut Runner, count: u64) -> f64 {
    runner(1);
    let start = Instant::now();
    runner(count);
    start.elapsed().as_nanos() as f64 / count as f64
}

fn report(group: &Group, comparison: &Comparison, times: &[Vec<f64>]) {
    let named = |name: &'static str| {
        Some((
            name,
            &times[group.cases.iter().position(|case| case.name == name)?],
        ))
    };
    let median = |times: &[f64]| quartiles(times.to_vec())[1];
    let rivals = comparison.against.iter().copied().filter_map(named);
    let fastest = rivals.min_by(|a, b| median(a.1).total_cmp(&median(b.1)));
    let (Some((case, ours)), Some((rival, theirs))) = (named(comparison.case), fastest) else {
        return println!(
            "  ratio for {}: skipped, nothing to compare with",
            comparison.case
        );
    };
    let ratio = |(ours, theirs): (&f64, &f64)| match comparison.ratio {
        Ratio::Time => ours / theirs,
        Ratio::Speed => theirs / ours,
    };
    let [low, ratio, high] = quartiles(ours.iter().zip(theirs).map(ratio).collect());
    let relation = match comparison.ratio {
        Ratio::Time => "the time of",
        Ratio::Speed => "the speed of",
    };
    println!("  {case}: {ratio:.3}x {relation} {rival} (quartiles {low:.2} to {high:.2})");
}

fn quartiles(mut values: Vec<f64>) -> [f64; 3] {
    values.sort_by(f64::total_cmp);
    [1, 2, 3].map(|quarter| values[values.len() * quarter / 4])
}
