//! Times every case with criterion. With several threads, the time is wall time per read.

use std::sync::Barrier;
use std::time::{Duration, Instant};

use cgstat_benches::Runner;
use criterion::{BenchmarkId, Criterion, criterion_group, criterion_main};

fn all(criterion: &mut Criterion) {
    for group in cgstat_benches::groups() {
        let mut timed = criterion.benchmark_group(group.name);
        for &threads in group.threads {
            for case in &group.cases {
                let mut runners: Vec<_> = (0..threads).map(|_| (case.runner)()).collect();
                timed.bench_function(BenchmarkId::new(case.name, threads), |bencher| {
                    bencher.iter_custom(|count| time(&mut runners, count));
                });
            }
        }
        timed.finish();
    }
}

/// Shares `count` among the runners, and times them from the first start to the last finish.
fn time(runners: &mut [Runner], count: u64) -> Duration {
    let threads = runners.len() as u64;
    let ready = &Barrier::new(runners.len());
    let run = |index: u64, runner: &mut Runner| {
        ready.wait();
        let start = Instant::now();
        runner((count + index) / threads);
        (start, Instant::now())
    };
    let (first, others) = runners.split_first_mut().unwrap();
    std::thread::scope(|scope| {
        let others: Vec<_> = (1..)
            .zip(others)
            .map(|(index, runner)| scope.spawn(move || run(index, runner)))
            .collect();
        let own = run(0, first);
        let spans = others.into_iter().map(|thread| thread.join().unwrap());
        let (start, end) = spans.fold(own, |all, span| (all.0.min(span.0), all.1.max(span.1)));
        end - start
    })
}

criterion_group! {
    name = benches;
    config = Criterion::default()
        .warm_up_time(Duration::from_millis(100))
        .measurement_time(Duration::from_millis(400))
        .sample_size(10)
        .nresamples(2000);
    targets = all
}
criterion_main!(benches);
