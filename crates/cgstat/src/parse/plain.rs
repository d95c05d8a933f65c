//! A shortcut for lines that are exactly as the kernel writes them.
//!
//! Taking a line word by word can cost as much as the system call that fetched it. A format may
//! therefore first try to match the whole line here. Nothing here is an error: on any surprise the
//! line is left to the [`Scanner`](super::Scanner)'s words, which must give the same value.

/// What is left of the bytes being matched.
pub(crate) struct Plain<'a> {
    pub(super) rest: &'a [u8],
}

impl<'a> Plain<'a> {
    /// Takes exactly these bytes, or nothing.
    #[inline(always)]
    pub(crate) fn literal(&mut self, expected: &[u8]) -> Option<()> {
        self.rest = self.rest.strip_prefix(expected)?;
        Some(())
    }

    /// Takes the bytes before the next space, and the space.
    #[inline(always)]
    pub(crate) fn until_space(&mut self) -> Option<&'a [u8]> {
        let len = self.rest.iter().position(|&byte| byte == b' ')?;
        let word = &self.rest[..len];
        self.rest = &self.rest[len + 1..];
        Some(word)
    }

    /// Takes from 1 to 19 digits, which cannot overflow.
    #[inline(always)]
    pub(crate) fn uint(&mut self) -> Option<u64> {
        let mut number = 0_u64;
        for (count, byte) in self.rest.iter().enumerate() {
            let digit = byte.wrapping_sub(b'0');
            if digit > 9 {
                self.rest = &self.rest[count..];
                return (1..=19).contains(&count).then_some(number);
            }
            number = number.wrapping_mul(10).wrapping_add(digit.into());
        }
        None
    }

    #[inline(always)]
    pub(crate) fn uint32(&mut self) -> Option<u32> {
        self.uint()?.try_into().ok()
    }

    /// Takes a percentage below 100 with two decimals, such as `87.50`.
    #[inline(always)]
    pub(crate) fn percent(&mut self) -> Option<f64> {
        let (digits, rest) = match *self.rest {
            [ones, b'.', tenths, hundredths, ref rest @ ..] => {
                ([b'0', ones, tenths, hundredths], rest)
            }
            [tens, ones, b'.', tenths, hundredths, ref rest @ ..] => {
                ([tens, ones, tenths, hundredths], rest)
            }
            _ => return None,
        };
        self.rest = rest;
        Some(super::word::digits(&digits)? as u32 as f64 / 100.0)
    }
}
