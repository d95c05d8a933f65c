//! Lets the tests in `tests/guest/library` call the library from inside a cgroup of their making.
//!
//! Each line of input is a command, and is answered by one line of JSON. The program stays alive
//! in between, with its memory and its held files, while the test changes the cgroup.

mod memory;
mod views;

use std::time::{Duration, Instant};

use cgstat::{Bound, Budget, Cgroup, Hierarchy, Result};
use serde_json::{Value, json};

use memory::Cache;
use views::Watched;

fn main() -> Result<()> {
    let mut held = Budget::hold()?;
    let mut cache = Cache::default();
    let mut watched = None;
    for line in std::io::stdin().lines() {
        let line = line.unwrap();
        let (command, argument) = line.split_once(' ').unwrap_or((&line, ""));
        let number = || argument.parse::<u32>().unwrap();
        let answer = match command {
            "budget" => json!([budget(&held.read()?), budget(&Budget::current()?)]),
            "budget-of" => budget(&Hierarchy::discover()?.of_pid(number())?.budget()?),
            "fit" => json!(cache.fit(|| Ok(held.read()?.memory_available()))?),
            "fit-unheld" => json!(cache.fit(|| Ok(Budget::current()?.memory_available()))?),
            "fit-working-set" => json!(cache.fit(memory::limit_less_working_set)?),
            "allocate" => json!(cache.grow(number())),
            "exhaust" => loop {
                println!("{}", cache.grow(1));
            },
            "spin" => json!(spin(Duration::from_millis(number().into()))),
            "watch" => {
                let cgroup = match argument {
                    "self" => Cgroup::current()?,
                    path => Hierarchy::discover()?.cgroup(path)?,
                };
                watched = Some(Watched::new(cgroup)?);
                Value::Null
            }
            "views" => watched.as_mut().unwrap().views(),
            "rates" => watched.as_mut().unwrap().rates(),
            "poll" => {
                for _ in 0..number() {
                    held.read()?;
                    watched.as_mut().unwrap().poll();
                }
                Value::Null
            }
            _ => panic!("no command is called {command}"),
        };
        println!("{answer}");
    }
    Ok(())
}

fn spin(time: Duration) {
    let began = Instant::now();
    while began.elapsed() < time {}
}

fn budget(budget: &Budget) -> Value {
    json!({
        "memory_limit": budget.memory_limit(),
        "memory_limit_bound": bound(budget.memory_limit_bound()),
        "memory_available": budget.memory_available(),
        "memory_available_bound": bound(budget.memory_available_bound()),
        "cpus": budget.cpus(),
        "cpus_bound": bound(budget.cpus_bound()),
        "threads": budget.threads(),
        "unseen": budget.unseen().map(|it| format!("{it:?}")).collect::<Vec<_>>(),
    })
}

fn bound(bound: &Bound) -> Value {
    let setting = format!("{:?}", bound.setting());
    json!([setting, bound.cgroup(), bound.levels_up()])
}
