//! Which paths are walked, and which are exported.

use crate::model::{Component, matches_glob, paths_down_to};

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
    /// Keeps only the root, containers, pods and the heads of other workloads.
    pub workloads_only: bool,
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
            workloads_only: false,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Included,
    /// Not exported, but it leads to an included subtree.
    OnTheWay,
    /// Left out, but still read, because the head of its workload would lack its counts.
    Hidden,
    Pruned,
}

type PathTest = dyn Fn(&[u8]) -> bool + Send + Sync;

pub struct Filter {
    include: Patterns,
    exclude: Patterns,
    /// Deeper cgroups are not even read.
    pub max_depth: usize,
    pub chosen_depth: Option<usize>,
    is_inner: Box<PathTest>,
    containers_only: bool,
    plain_prefixes: Vec<String>,
    skip_root: bool,
    pub workloads_only: bool,
}

impl Filter {
    /// `is_inner` says whether a path is below the head of a workload.
    pub fn new(
        selection: &Selection,
        is_inner: impl Fn(&[u8]) -> bool + Send + Sync + 'static,
    ) -> Self {
        Self {
            include: Patterns::new(&selection.include),
            exclude: Patterns::new(&selection.exclude),
            max_depth: selection
                .max_depth
                .unwrap_or(0)
                .max(DEFAULT_MAX_DEPTH)
                .into(),
            chosen_depth: selection.max_depth.map(usize::from),
            is_inner: Box::new(is_inner),
            containers_only: selection.containers_only,
            plain_prefixes: selection.plain_prefixes.clone(),
            skip_root: selection.skip_root,
            workloads_only: selection.workloads_only,
        }
    }

    /// Judges a cgroup by its parent's verdict. The root's parent is `OnTheWay`.
    pub fn judge(&self, path: &[u8], parent: Verdict) -> Verdict {
        let is_too_deep = self
            .chosen_depth
            .is_some_and(|most| Component::all_of(path).count() > most);
        let relative = path.strip_prefix(b"/").unwrap_or(path);
        if matches!(parent, Verdict::Hidden | Verdict::Pruned) {
            parent
        } else if is_too_deep || self.exclude.matches(relative) {
            match parent == Verdict::Included && (self.is_inner)(path) {
                true => Verdict::Hidden,
                false => Verdict::Pruned,
            }
        } else if parent == Verdict::Included
            || self.include.is_empty()
            || self.include.matches(relative)
        {
            Verdict::Included
        } else if self.include.may_match_below(relative) {
            Verdict::OnTheWay
        } else {
            Verdict::Pruned
        }
    }

    /// Whether the cgroup at any path is included.
    pub fn includes(&self, path: &[u8]) -> bool {
        let judge = |parent, path| self.judge(path, parent);
        paths_down_to(path).fold(Verdict::OnTheWay, judge) == Verdict::Included
    }

    /// Whether an included cgroup gets series. Those that fail here are still walked, since
    /// containers may be anywhere below them.
    pub fn exports(&self, path: &[u8], is_container_or_pod: bool, is_head: bool) -> bool {
        if path == b"/" {
            return !self.skip_root;
        }
        let has_prefix = || match &self.plain_prefixes[..] {
            [] => !self.containers_only,
            prefixes => prefixes.iter().any(|it| path.starts_with(it.as_bytes())),
        };
        is_container_or_pod || (is_head || !self.workloads_only) && has_prefix()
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
                .is_some_and(|pattern| matches_glob(pattern, name))
        })
        .then(|| patterns.count())
}

#[cfg(test)]
mod tests {
    use super::Verdict::*;
    use super::*;

    fn filter(include: &[&str], exclude: &[&str]) -> Filter {
        let owned = |patterns: &[&str]| patterns.iter().map(|&p| p.to_owned()).collect();
        let selection = Selection {
            include: owned(include),
            exclude: owned(exclude),
            ..Selection::default()
        };
        Filter::new(&selection, |path| path.ends_with(b"/inner.mount"))
    }

    #[test]
    fn includes_whole_components_only() {
        let filter = filter(&["/a/b/", "a-z/c", "/k*/pod*"], &["/a/b/*.mount"]);
        for (path, parent, verdict) in [
            ("/", OnTheWay, OnTheWay),
            ("/a", OnTheWay, OnTheWay),
            ("/a-z", OnTheWay, OnTheWay),
            ("/ab", OnTheWay, Pruned),
            ("/a/b", OnTheWay, Included),
            ("/a/bc", OnTheWay, Pruned),
            ("/a/b/c", Included, Included),
            ("/a/b/x.mount", Included, Pruned),
            ("/a/b/inner.mount", Included, Hidden),
            ("/a/b/inner.mount/c", Hidden, Hidden),
            ("/kube", OnTheWay, OnTheWay),
            ("/kube/pod1", OnTheWay, Included),
            ("/kube/other", OnTheWay, Pruned),
        ] {
            assert_eq!(filter.judge(path.as_bytes(), parent), verdict, "{path}");
        }
    }

    #[test]
    fn nothing_below_an_excluded_cgroup_is_included() {
        let filter = filter(&[], &["/a"]);
        assert_eq!(
            [b"/a/b", b"/b/a"].map(|it| filter.includes(it)),
            [false, true]
        );
    }

    #[test]
    fn a_slash_is_the_root_and_a_star_is_not() {
        assert_eq!(filter(&["/"], &[]).judge(b"/", OnTheWay), Included);
        assert_eq!(filter(&[], &["/*"]).judge(b"/", OnTheWay), Included);
        assert_eq!(filter(&[], &["/*"]).judge(b"/a", Included), Pruned);
    }
}
