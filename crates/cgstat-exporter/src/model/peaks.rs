//! The highest values that were sampled of a workload, within the window.

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Peaks {
    /// In bytes.
    pub unreclaimable: Option<u64>,
    pub microcores: Option<u64>,
}

impl Peaks {
    pub fn has_any(self) -> bool {
        self != Self::default()
    }
}
