//! Numbers the parts of a scrape's text that are not values, so that gzip can tell when one recurs.

use std::cell::OnceCell;
use std::ops::Range;
use std::sync::LazyLock;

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
    /// Where the pieces of the exporter's own metrics are. Only gzip looks them up by number.
    own_texts: OnceCell<Vec<Range<usize>>>,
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
            own_texts: OnceCell::new(),
        }
    }

    pub fn count(&self) -> usize {
        self.first_own_line + self.own_texts().len()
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
        let lines = self.snapshot.own_metrics.split_inclusive('\n');
        (self.first_own_line..).zip(lines).map(|(number, line)| {
            let space = (!line.starts_with('#')).then(|| line.rfind(' ')).flatten();
            let (text, value) = (line.as_bytes()).split_at(space.map_or(line.len(), |it| it + 1));
            (Piece { number, text }, value)
        })
    }

    fn own_texts(&self) -> &[Range<usize>] {
        let locate = |next: &mut usize, (piece, value): (Piece<'_>, &[u8])| {
            let start = std::mem::replace(next, *next + piece.text.len() + value.len());
            Some(start..start + piece.text.len())
        };
        (self.own_texts).get_or_init(|| self.own_lines().scan(0, locate).collect())
    }

    /// `number` must be below [`Self::count`].
    #[inline]
    pub fn text(&self, number: usize) -> &'a [u8] {
        if let Some(line) = number.checked_sub(self.first_own_line) {
            &self.snapshot.own_metrics.as_bytes()[self.own_texts()[line].clone()]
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
