//! Numbers the parts of a scrape's text that are not values, so that gzip can tell when one recurs.

use std::cell::OnceCell;
use std::sync::LazyLock;

use memchr::{memchr, memrchr};

use crate::metrics::{Detail, Family, Sample, Snapshot};

const FAMILIES: usize = Family::ALL.len();

/// Each family's `HELP` and `TYPE` lines, and then each one's name with the brace that follows it.
static FIXED: LazyLock<Vec<String>> = LazyLock::new(|| {
    let definitions = Family::ALL.iter().map(|family| family.definition());
    let headers = definitions.clone().map(|it| {
        let (name, help, kind) = (it.name, it.help, it.kind.name());
        format!("# HELP {name} {help}\n# TYPE {name} {kind}\n")
    });
    let openings = definitions.map(|it| format!("{}{{", it.name));
    headers.chain(openings).collect()
});

/// Within one snapshot, the same number always comes with the same text.
#[derive(Clone, Copy)]
pub struct Piece<'a> {
    pub number: usize,
    pub text: &'a [u8],
}

/// The pieces of one snapshot: those of the families, then subjects, details and our own metrics.
pub struct Pieces<'a> {
    pub snapshot: &'a Snapshot,
    fixed: &'static [String],
    first_detail: usize,
    first_own_line: usize,
    /// For each line of the exporter's own metrics: where it starts, its value starts, and it ends.
    own_bounds: OnceCell<Vec<[usize; 3]>>,
}

impl<'a> Pieces<'a> {
    const FIRST_SUBJECT: usize = 2 * FAMILIES;

    pub fn new(snapshot: &'a Snapshot) -> Self {
        let first_detail = Self::FIRST_SUBJECT + snapshot.subjects().len();
        Self {
            snapshot,
            fixed: &FIXED,
            first_detail,
            first_own_line: first_detail + snapshot.detail_count(),
            own_bounds: OnceCell::new(),
        }
    }

    pub fn count(&self) -> usize {
        self.first_own_line + self.own_bounds().len()
    }

    /// Whether both have as many pieces of each kind.
    pub fn is_numbered_like(&self, other: &Pieces<'_>) -> bool {
        let bounds = |it: &Pieces<'_>| (it.first_detail, it.first_own_line, it.count());
        bounds(self) == bounds(other)
    }

    pub fn header(&self, family: Family) -> Piece<'a> {
        self.fixed(family as usize)
    }

    /// The family's name and `{`.
    #[inline]
    pub fn opening(&self, family: Family) -> Piece<'a> {
        self.fixed(FAMILIES + family as usize)
    }

    #[inline]
    pub fn subject(&self, index: u32) -> Piece<'a> {
        Piece {
            number: Self::FIRST_SUBJECT + index as usize,
            text: self.snapshot.subjects()[index as usize].labels(),
        }
    }

    #[inline]
    pub fn detail(&self, detail: Detail) -> Piece<'a> {
        Piece {
            number: self.first_detail + detail.index(),
            text: self.snapshot.detail_text(detail),
        }
    }

    /// Those of a sample's subject and detail.
    #[inline]
    pub fn numbers(&self, sample: &Sample) -> [usize; 2] {
        [
            Self::FIRST_SUBJECT + sample.subject as usize,
            self.first_detail + sample.detail.index(),
        ]
    }

    /// Each line of the exporter's own metrics as a piece, and the value that follows it.
    pub fn own_lines(&self) -> impl Iterator<Item = (Piece<'a>, &'a [u8])> {
        let all = self.snapshot.own_metrics.as_bytes();
        let lines = (self.first_own_line..).zip(self.own_bounds());
        lines.map(|(number, &[start, value, end])| {
            let text = &all[start..value];
            (Piece { number, text }, &all[value..end])
        })
    }

    fn own_bounds(&self) -> &[[usize; 3]] {
        self.own_bounds.get_or_init(|| {
            let (all, mut start) = (self.snapshot.own_metrics.as_bytes(), 0);
            let mut bounds = Vec::with_capacity(all.len() / 32);
            while let Some(first) = all.get(start) {
                let end = memchr(b'\n', &all[start..]).map_or(all.len(), |it| start + it + 1);
                let space = (*first != b'#').then(|| memrchr(b' ', &all[start..end]));
                bounds.push([start, space.flatten().map_or(end, |it| start + it + 1), end]);
                start = end;
            }
            bounds
        })
    }

    /// `number` must be below [`Self::count`].
    #[inline]
    pub fn text(&self, number: usize) -> &'a [u8] {
        if let Some(line) = number.checked_sub(self.first_own_line) {
            let [start, value, _] = self.own_bounds()[line];
            &self.snapshot.own_metrics.as_bytes()[start..value]
        } else if let Some(index) = number.checked_sub(self.first_detail) {
            self.snapshot.detail_text_at(index)
        } else if let Some(index) = number.checked_sub(Self::FIRST_SUBJECT) {
            self.subject(index as u32).text
        } else {
            self.fixed(number).text
        }
    }

    #[inline]
    fn fixed(&self, number: usize) -> Piece<'a> {
        let text = self.fixed[number].as_bytes();
        Piece { number, text }
    }
}
