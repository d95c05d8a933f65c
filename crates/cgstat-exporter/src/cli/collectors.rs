//! `--collector.NAME` and `--no-collector.NAME`, a pair for each collector.

use clap::{Arg, ArgAction, ArgMatches};

use crate::metrics::{Collector, Collectors};

pub const HEADING: &str = "Collectors";

fn flag(collector: Collector, on: bool) -> String {
    let negation = if on { "" } else { "no-" };
    format!("{negation}collector.{}", collector.name())
}

pub fn flags() -> impl Iterator<Item = Arg> {
    Collector::ALL.iter().flat_map(|&collector| {
        [(true, "on"), (false, "off")].map(|(on, state)| {
            let is_default = on == collector.is_on_by_default();
            let remark = if is_default { " (the default)" } else { "" };
            let switch = format!("Turn {state} the {} collector{remark}", collector.name());
            Arg::new(flag(collector, on))
                .long(flag(collector, on))
                .action(ArgAction::SetTrue)
                .overrides_with(flag(collector, !on))
                .help_heading(HEADING)
                .help(match on {
                    true => format!("{switch}: {}", collector.help()),
                    false => switch,
                })
        })
    })
}

/// Stands in for the flags themselves, which would double the length of `--help`.
pub fn summary() -> String {
    let names = |on| {
        let chosen = Collector::ALL
            .iter()
            .filter(|it| it.is_on_by_default() == on);
        chosen.map(|it| it.name()).collect::<Vec<_>>().join(" ")
    };
    format!(
        "{HEADING}:\n  \
        A collector is a group of metrics. --collector.NAME turns one on and --no-collector.NAME \
        turns it off.\n  On by default:  {}\n  Off by default: {}",
        names(true),
        names(false)
    )
}

/// Returns those that a flag has turned on.
pub fn apply(matches: &ArgMatches, collectors: &mut Collectors) -> Collectors {
    let mut asked_for = Collectors::NONE;
    for &collector in Collector::ALL {
        for on in [true, false] {
            if matches.get_flag(&flag(collector, on)) {
                collectors.set(collector, on);
                asked_for.set(collector, on);
            }
        }
    }
    asked_for
}
