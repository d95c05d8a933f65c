//! One step of a plan. Steps are most of the encoder's memory, so each is kept as one word.

use super::bits::Bits;

#[derive(Clone, Copy)]
pub enum Step {
    Literals(Bits),
    Copy(Match),
}

#[derive(Clone, Copy)]
pub struct Match {
    pub source: u32,
    pub length: u16,
    /// The text's offset in its own piece, less its offset in the source.
    pub shift: i16,
}

/// Only a copy has the highest bit, since literals are fewer than 128 bits.
#[derive(Clone, Copy)]
pub struct PackedStep(u64);

const IS_COPY: u64 = 1 << 63;

impl Step {
    pub fn pack(self) -> PackedStep {
        PackedStep(match self {
            Self::Literals(bits) => bits.pack(),
            Self::Copy(copy) => {
                IS_COPY
                    | u64::from(copy.source) << 32
                    | u64::from(copy.shift.cast_unsigned()) << 16
                    | u64::from(copy.length)
            }
        })
    }
}

impl PackedStep {
    /// The same step after the pieces have been numbered anew. `None` if its source has gone.
    #[inline]
    pub fn with_source(self, renumber: impl FnOnce(usize) -> Option<usize>) -> Option<Self> {
        let Step::Copy(copy) = self.unpack() else {
            return Some(self);
        };
        let source = renumber(copy.source as usize)? as u32;
        Some(Step::Copy(Match { source, ..copy }).pack())
    }

    #[inline]
    pub fn unpack(self) -> Step {
        match self.0 & IS_COPY {
            0 => Step::Literals(Bits::unpack(self.0)),
            _ => Step::Copy(Match {
                source: ((self.0 & !IS_COPY) >> 32) as u32,
                shift: (self.0 >> 16) as i16,
                length: self.0 as u16,
            }),
        }
    }
}
