//! Finds the pieces of one snapshot among those of the next.

use std::collections::HashMap;

use crate::expose::pieces::Pieces;

const GONE: u32 = u32::MAX;

/// Gives each old piece a new one with the same text, if there is one.
#[derive(Default)]
pub struct Renumbering {
    numbers: Vec<u32>,
    lost: usize,
    is_identity: bool,
}

impl Renumbering {
    /// How far after its neighbour a piece is looked for.
    const NEARBY: usize = 32;
    /// So many missed in a row may have been pushed further away, and all texts are then hashed.
    const MISSES: usize = 4;

    pub fn update(&mut self, old: &Pieces<'_>, new: &Pieces<'_>) {
        self.numbers.clear();
        self.numbers.shrink_to(old.count() * 2);
        self.numbers.reserve(old.count());
        (self.lost, self.is_identity) = (0, old.is_numbered_like(new));
        let (mut next, mut misses, mut by_text) = (0, 0, None::<HashMap<&[u8], usize>>);
        for number in 0..old.count() {
            let text = old.text(number);
            // Most subjects are shared with the last snapshot, and so need no comparing.
            let is_same = |other: &[u8]| std::ptr::eq(text, other) || text == other;
            // Pieces keep their order, and of several with one text the nearest is the likeliest.
            let mut nearby = next..new.count().min(next + Self::NEARBY);
            let found = nearby.find(|&it| is_same(new.text(it))).or_else(|| {
                (misses >= Self::MISSES).then_some(())?;
                let all = || {
                    (0..new.count())
                        .rev()
                        .map(|it| (new.text(it), it))
                        .collect()
                };
                by_text.get_or_insert_with(all).get(text).copied()
            });
            (next, misses) = found.map_or((next, misses + 1), |found| (found + 1, 0));
            self.lost += usize::from(found.is_none());
            self.is_identity &= found == Some(number);
            self.numbers.push(found.map_or(GONE, |found| found as u32));
        }
    }

    #[inline]
    pub fn get(&self, old: usize) -> Option<usize> {
        Some(self.numbers[old])
            .filter(|&new| new != GONE)
            .map(|new| new as usize)
    }

    /// The number of old pieces that are gone.
    pub fn lost(&self) -> usize {
        self.lost
    }

    /// Whether every subject, detail and other piece has kept its number, and none is new.
    pub fn is_identity(&self) -> bool {
        self.is_identity
    }
}
