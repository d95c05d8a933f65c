//! Which containers are exported, by their names and labels.

use std::str::FromStr;

use super::json::Pairs;
use crate::model::{Identity, LabelMatches, Role, matches_glob};

const QUOTES: [char; 2] = ['"', '\''];

/// A container is kept if it matches anything that is included, and nothing that is excluded.
#[derive(Clone, Debug, Default)]
pub struct ContainerFilter {
    /// Empty means all.
    pub include: Patterns,
    pub exclude: Patterns,
}

#[derive(Clone, Debug, Default)]
pub struct Patterns {
    pub names: Vec<String>,
    pub labels: Vec<LabelPattern>,
}

/// `KEY=VALUE`, or `KEY` for any value.
#[derive(Clone, Debug)]
pub struct LabelPattern {
    key: String,
    value: String,
}

impl ContainerFilter {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.include.is_empty() && self.exclude.is_empty()
    }

    pub fn has_labels(&self) -> bool {
        !(self.include.labels.is_empty() && self.exclude.labels.is_empty())
    }

    /// Takes all of a container's labels, since it may be selected by one that is not exported.
    pub(super) fn match_labels(&self, labels: &Pairs) -> LabelMatches {
        LabelMatches {
            is_included: self.include.match_any_of(labels),
            is_excluded: self.exclude.match_any_of(labels),
        }
    }

    /// What is no container is kept. One that has no name yet matches no pattern.
    pub fn keeps(&self, identity: &Identity) -> bool {
        if self.is_empty() || !matches!(identity.role, Role::Container(_)) {
            return true;
        }
        let Some(metadata) = identity.metadata() else {
            return self.include.is_empty();
        };
        // In a pod the name is an ID, and people know the container by its title.
        let title = (!metadata.pod.name.is_empty()).then(|| identity.title());
        let is_named_in = |patterns: &Patterns| {
            let mut names = std::iter::once(&*metadata.name).chain(title.as_deref());
            names.any(|name| (patterns.names.iter()).any(|it| matches_glob(it.as_bytes(), name)))
        };
        let labels = metadata.labels.matches;
        (self.include.is_empty() || labels.is_included || is_named_in(&self.include))
            && !(labels.is_excluded || is_named_in(&self.exclude))
    }

    /// Whether it is left out although its name is known. Until then it may yet be included.
    pub fn rules_out(&self, identity: &Identity) -> bool {
        identity.metadata().is_some() && !self.keeps(identity)
    }
}

impl Patterns {
    pub fn is_empty(&self) -> bool {
        self.names.is_empty() && self.labels.is_empty()
    }

    fn match_any_of(&self, labels: &Pairs) -> bool {
        self.labels.iter().any(|pattern| {
            labels.iter().any(|(key, value)| {
                matches_glob(pattern.key.as_bytes(), key)
                    && matches_glob(pattern.value.as_bytes(), value)
            })
        })
    }
}

impl FromStr for LabelPattern {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_quoted = |it: &str| QUOTES.iter().any(|&q| it.starts_with(q) && it.ends_with(q));
        let has_second_pair = |it: &str| it.split(',').skip(1).any(|it| it.contains('='));
        match text.trim().split_once('=').unwrap_or((text.trim(), "*")) {
            ("", _) => Err("expected KEY or KEY=VALUE, such as com.docker.compose.project=shop"),
            (key, _) if key.starts_with("container_label_") => Err(
                "expected the key as the container has it, such as com.docker.compose.project, and not as it is exported",
            ),
            (key, _) if key.ends_with('!') => {
                Err("there is no !=; exclude the label in place of including it, or the reverse")
            }
            // A label can hold any of these, but they are far likelier to be another syntax.
            (key, value) if key.contains(QUOTES) || is_quoted(value) => {
                Err("expected no quotes; if the label has them, write * in their place")
            }
            (key, value) if key.ends_with(' ') || value.starts_with(' ') => {
                Err("expected no spaces around the =")
            }
            (key, value) if key.contains(',') || has_second_pair(value) => Err(
                "expected one label, so repeat the flag; if the label has the comma, write * in its place",
            ),
            (_, value) if value.starts_with(['=', '~']) => Err(
                "expected one = and no regular expression; if the value starts so, write * in that place",
            ),
            (key, value) => Ok(Self {
                key: key.into(),
                value: value.into(),
            }),
        }
    }
}
