//! Which paths are walked, and which are exported.

use crate::model::Component;

/// A longer path is left out, with its descendants: it would be repeated on every series.
pub const MAX_PATH_BYTES: usize = 16 * 1024;
/// Deeper cgroups are left out and counted, unless a flag says otherwise.
const DEFAULT_MAX_DEPTH: u16 = 128;
/// Further cgroups are left out and counted, unless a flag says otherwise.
pub const DEFAULT_MAX_CGROUPS: usize = 100_000;

/// Which cgroups are exported.
#[derive(Clone, Debug)]
pub struct Selection {
    /// Subtrees to export, by path; a component may hold `*`. Empty means all.
    pub include: Vec<String>,
    /// Subtrees to leave out, written like `include`, which they override.
    pub exclude: Vec<String>,
    /// The root has depth 0. What a chosen depth leaves out is not counted as omitted.
    pub max_depth: Option<u16>,
    pub max_cgroups: usize,
    /// Keeps only the root, containers, pods and `plain_prefixes`.
    pub containers_only: bool,
    /// When not empty, a cgroup that is not a container needs an id that starts with one of these.
    pub plain_prefixes: Vec<String>,
    pub skip_root: bool,
}

impl Default for Selection {
    fn default() -> Self {
        Self {
            include: Vec::new(),
            exclude: Vec::new(),
            max_depth: None,
            max_cgroups: DEFAULT_MAX_CGROUPS,
            containers_only: false,
            plain_prefixes: Vec::new(),
            skip_root: false,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Included,
    /// Not exported, but it leads to an included subtree.
    OnTheWay,
    Pruned,
}

pub struct Filter {
    include: Patterns,
    exclude: Patterns,
    pub max_depth: usize,
    pub is_depth_chosen: bool,
    containers_only: bool,
    plain_prefixes: Vec<String>,
    skip_root: bool,
}

impl Filter {
    pub fn new(selection: &Selection) -> Self {
        Self {
            include: Patterns::new(&selection.include),
            exclude: Patterns::new(&selection.exclude),
            max_depth: selection.max_depth.unwrap_or(DEFAULT_MAX_DEPTH).into(),
            is_depth_chosen: selection.max_depth.is_some(),
            containers_only: selection.containers_only,
            plain_prefixes: selection.plain_prefixes.clone(),
            skip_root: selection.skip_root,
        }
    }

    /// Judges a cgroup whose parent was not pruned.
    pub fn judge(&self, path: &[u8], is_parent_included: bool) -> Verdict {
        let path = path.strip_prefix(b"/").unwrap_or(path);
        if self.exclude.matches(path) {
            Verdict::Pruned
        } else if is_parent_included || self.include.is_empty() || self.include.matches(path) {
            Verdict::Included
        } else if self.include.may_match_below(path) {
            Verdict::OnTheWay
        } else {
            Verdict::Pruned
        }
    }

    /// Whether a cgroup that was not pruned is included.
    pub fn includes(&self, path: &[u8]) -> bool {
        let mut lineage = Component::all_of(path)
            .map(|cgroup| cgroup.path)
            .chain([&b"/"[..]]);
        lineage.any(|path| self.judge(path, false) == Verdict::Included)
    }

    /// Whether an included cgroup gets series. Those that fail here are still walked, since
    /// containers may be anywhere below them.
    pub fn exports(&self, path: &[u8], is_container_or_pod: bool) -> bool {
        if path == b"/" {
            return !self.skip_root;
        }
        is_container_or_pod
            || (!self.containers_only && self.plain_prefixes.is_empty())
            || self
                .plain_prefixes
                .iter()
                .any(|prefix| path.starts_with(prefix.as_bytes()))
    }
}

/// Paths without their outer slashes. Literal ones are sorted, so there may be any number.
struct Patterns {
    literals: Vec<Box<[u8]>>,
    wildcards: Vec<Box<[u8]>>,
}

impl Patterns {
    fn new(patterns: &[String]) -> Self {
        let normalise = |pattern: &String| {
            let components: Vec<_> = pattern.split('/').filter(|part| !part.is_empty()).collect();
            components.join("/").into_bytes().into_boxed_slice()
        };
        let (wildcards, mut literals): (Vec<_>, Vec<_>) = patterns
            .iter()
            .map(normalise)
            .partition(|pattern| pattern.contains(&b'*'));
        literals.sort_unstable();
        literals.shrink_to_fit();
        Self {
            literals,
            wildcards,
        }
    }

    fn is_empty(&self) -> bool {
        self.literals.is_empty() && self.wildcards.is_empty()
    }

    fn matches(&self, path: &[u8]) -> bool {
        self.literals
            .binary_search_by(|literal| (**literal).cmp(path))
            .is_ok()
            || self
                .wildcards
                .iter()
                .any(|pattern| components_left(pattern, path) == Some(0))
    }

    fn may_match_below(&self, path: &[u8]) -> bool {
        let below = || path.iter().chain(b"/");
        let first = self
            .literals
            .partition_point(|literal| literal.iter().lt(below()));
        path.is_empty()
            || self
                .literals
                .get(first)
                .is_some_and(|literal| literal.iter().take(path.len() + 1).eq(below()))
            || self
                .wildcards
                .iter()
                .any(|pattern| components_left(pattern, path).is_some())
    }
}

/// How many components of `pattern` remain, if its first ones match all of `path`.
fn components_left(pattern: &[u8], path: &[u8]) -> Option<usize> {
    let mut patterns = pattern.split(|&byte| byte == b'/');
    path.split(|&byte| byte == b'/')
        .filter(|name| !name.is_empty())
        .all(|name| {
            patterns
                .next()
                .is_some_and(|pattern| matches_name(pattern, name))
        })
        .then(|| patterns.count())
}

/// Only `*` is special: systemd's names are full of backslashes, and may hold brackets.
fn matches_name(pattern: &[u8], name: &[u8]) -> bool {
    let mut pieces = pattern.split(|&byte| byte == b'*');
    let Some(rest) = pieces.next().and_then(|first| name.strip_prefix(first)) else {
        return false;
    };
    let Some(last) = pieces.next_back() else {
        return rest.is_empty();
    };
    pieces
        .try_fold(rest, |rest, piece| {
            Some(&rest[memchr::memmem::find(rest, piece)? + piece.len()..])
        })
        .is_some_and(|rest| rest.ends_with(last))
}

#[cfg(test)]
mod tests {
    use super::Verdict::*;
    use super::*;

    fn filter(include: &[&str], exclude: &[&str]) -> Filter {
        let owned = |patterns: &[&str]| patterns.iter().map(|&p| p.to_owned()).collect();
        Filter::new(&Selection {
            include: owned(include),
            exclude: owned(exclude),
            ..Selection::default()
        })
    }

    #[test]
    fn includes_whole_components_only() {
        let filter = filter(&["/a/b/", "a-z/c", "/k*/pod*"], &["/a/b/*.mount"]);
        for (path, is_parent_included, verdict) in [
            ("/", false, OnTheWay),
            ("/a", false, OnTheWay),
            ("/a-z", false, OnTheWay),
            ("/ab", false, Pruned),
            ("/a/b", false, Included),
            ("/a/bc", false, Pruned),
            ("/a/b/c", true, Included),
            ("/a/b/x.mount", true, Pruned),
            ("/kube", false, OnTheWay),
            ("/kube/pod1", false, Included),
            ("/kube/other", false, Pruned),
        ] {
            assert_eq!(
                filter.judge(path.as_bytes(), is_parent_included),
                verdict,
                "{path}"
            );
        }
    }

    #[test]
    fn a_slash_is_the_root_and_a_star_is_not() {
        assert_eq!(filter(&["/"], &[]).judge(b"/", false), Included);
        assert_eq!(filter(&[], &["/*"]).judge(b"/", false), Included);
        assert_eq!(filter(&[], &["/*"]).judge(b"/a", true), Pruned);
    }

    #[test]
    fn stars_match_any_run_of_bytes() {
        for (pattern, name, expected) in [
            ("*", "a", true),
            ("a*a", "a", false),
            ("a*b*c", "abbc", true),
            ("a*b*c", "acb", false),
            ("a**", "a", true),
            (r"a\x2d*", r"a\x2db", true),
            ("a", "ab", false),
        ] {
            assert_eq!(
                matches_name(pattern.as_bytes(), name.as_bytes()),
                expected,
                "{pattern} {name}"
            );
        }
    }
}
