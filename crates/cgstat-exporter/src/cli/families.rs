//! Which families `--metrics.preset`, `--metrics.include` and `--metrics.exclude` leave.
//!
//! The collector flags come first, since a family of a collector that is off cannot be had. Of the
//! others, the preset and the included ones are kept, and then the excluded ones are taken out.

use clap::{Args, ValueEnum};

use crate::metrics::{Collector, Collectors, Families, Family, lean};
use crate::model::matches_glob;

pub const HEADING: &str = "Choosing metrics";
const OWN_PREFIXES: [&str; 2] = ["cgstat_exporter_", "process_"];

#[derive(Debug, Args)]
pub struct FamilyFlags {
    /// With lean, export only what the common cAdvisor dashboards need, and skip slices and nested
    /// cgroups
    #[arg(long = "metrics.preset", value_name = "PRESET", help_heading = HEADING)]
    #[arg(value_enum, default_value_t)]
    pub preset: Preset,
    /// Export only these metrics or, with the lean preset, add them to it. `*` is a wildcard.
    /// Repeatable
    #[arg(long = "metrics.include", value_name = "FAMILY,...", help_heading = HEADING)]
    #[arg(value_delimiter = ',', value_parser = family_pattern)]
    included_families: Vec<String>,
    /// Leave out these metrics, even if the preset or --metrics.include has them. Repeatable
    #[arg(long = "metrics.exclude", value_name = "FAMILY,...", help_heading = HEADING)]
    #[arg(value_delimiter = ',', value_parser = family_pattern)]
    excluded_families: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub enum Preset {
    #[default]
    Full,
    Lean,
}

impl FamilyFlags {
    /// `asked_for` are those of the `collectors` that a `--collector.NAME` has turned on, and
    /// `enabled_groups` those that `-enable_metrics` has. Each flag that has no effect adds a line
    /// to `warnings`.
    pub fn choose(
        &self,
        collectors: Collectors,
        asked_for: Collectors,
        enabled_groups: impl Iterator<Item = &'static [Collector]>,
        warnings: &mut Vec<String>,
    ) -> Result<Families, String> {
        let (include, exclude) = (&self.included_families, &self.excluded_families);
        let is_asked_for = |family: Family| family.collectors().iter().any(|&it| asked_for.has(it));
        let is_in_preset = |family| match self.preset {
            Preset::Full => include.is_empty(),
            Preset::Lean => lean::FAMILIES.contains(&family) || is_asked_for(family),
        };
        let is_in = |patterns: &[String], family| patterns.iter().any(|it| matches(it, family));
        let is_on = |family: Family| family.is_filled_by(collectors);
        let is_wanted = |family| is_in_preset(family) || is_in(include, family);
        let is_kept = |family| is_wanted(family) && !is_in(exclude, family);

        let mut warn =
            |flag: String, cause: &str| warnings.push(format!("{flag} has no effect: {cause}"));
        let own = "the exporter's own metrics are always exported";
        for pattern in include {
            let flag = format!("--metrics.include={pattern}");
            match matching(pattern).next() {
                None => warn(flag, own),
                Some(first) if !matching(pattern).any(is_on) => {
                    let name = first.collectors().first().map_or("", |it| it.name());
                    return Err(format!(
                        "{flag} matches only families of collectors that are off; add --collector.{name}"
                    ));
                }
                Some(_) if !matching(pattern).any(|it| is_on(it) && is_kept(it)) => {
                    warn(flag, "--metrics.exclude leaves out all that it matches");
                }
                Some(_) => {}
            }
        }
        for pattern in exclude {
            let flag = format!("--metrics.exclude={pattern}");
            if matching(pattern).next().is_none() {
                warn(flag, own);
            } else if !matching(pattern).any(|it| is_on(it) && is_wanted(it)) {
                warn(
                    flag,
                    "other flags or the defaults leave out all that it matches",
                );
            }
        }
        let by_flags = "--metrics.include or --metrics.exclude leaves out all its families";
        for &collector in Collector::ALL.iter().filter(|&&it| asked_for.has(it)) {
            if !families_of(&[collector]).any(is_kept) {
                warn(format!("--collector.{}", collector.name()), by_flags);
            }
        }
        for group in enabled_groups.filter(|group| !families_of(group).any(is_kept)) {
            let name = group[0].name();
            let by_preset =
                format!("the lean preset has none of its families; add --collector.{name}");
            let is_by_preset = self.preset == Preset::Lean && !families_of(group).any(is_wanted);
            let cause = if is_by_preset { &by_preset } else { by_flags };
            warn(format!("-enable_metrics={name}"), cause);
        }
        Ok(Family::all().filter(|&it| is_kept(it)).collect())
    }
}

/// Those that any of the `collectors` has a part in.
fn families_of(collectors: &[Collector]) -> impl Iterator<Item = Family> {
    Family::all().filter(|&family| {
        family.collectors().iter().any(|it| collectors.contains(it))
            || family == Family::CpuUsage && collectors.contains(&Collector::PerCpu)
    })
}

fn matches(pattern: &str, family: Family) -> bool {
    matches_glob(pattern.as_bytes(), family.definition().name.as_bytes())
}

fn matching(pattern: &str) -> impl Iterator<Item = Family> {
    Family::all().filter(move |&it| matches(pattern, it))
}

/// A pattern that is accepted and matches no family is meant for the exporter's own metrics.
fn family_pattern(text: &str) -> Result<String, String> {
    let pattern = text.trim();
    let is_own = OWN_PREFIXES.iter().any(|it| pattern.starts_with(it));
    if is_own && pattern.bytes().all(|it| it.is_ascii_graphic())
        || matching(pattern).next().is_some()
    {
        return Ok(pattern.into());
    }
    let part = format!("*{pattern}*");
    let hint = match matching(&part).next().filter(|_| !pattern.is_empty()) {
        Some(family) => format!("{part} would match {}", family.definition().name),
        None => "expected a name, such as container_memory_rss or container_fs_*".into(),
    };
    Err(format!("no family matches it; {hint}"))
}
