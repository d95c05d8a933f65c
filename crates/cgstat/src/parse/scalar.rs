//! Files of one word.

use super::{ParseValue, Scanner, Word, word};
use crate::{Limit, Result};

/// Reads a file's only word with `parse`.
pub(crate) fn single<T>(
    scanner: &mut Scanner<'_>,
    parse: impl FnOnce(Word<'_>) -> Result<T>,
) -> Result<T> {
    scanner.first_line()?;
    let value = parse(scanner.word())?;
    if scanner.seek_word() {
        return Err(scanner.word().malformed("expected the end of the file"));
    }
    Ok(value)
}

/// Reads the next word of a list with `parse`, on whichever line it stands.
#[inline]
pub(crate) fn words<T>(
    scanner: &mut Scanner<'_>,
    parse: impl FnOnce(Word<'_>) -> Result<T>,
) -> Result<Option<T>> {
    scanner
        .seek_word()
        .then(|| parse(scanner.word()))
        .transpose()
}

macro_rules! short_value {
    ($type:ty, $plain:path, $method:ident) => {
        impl ParseValue for $type {
            const SHORT: bool = true;

            #[inline]
            fn plain(word: &[u8]) -> Option<Self> {
                $plain(word)
            }

            fn scan(scanner: &mut Scanner<'_>) -> Result<Self> {
                single(scanner, |word| word.$method())
            }
        }
    };
}

short_value!(u64, word::digits, uint);
short_value!(Limit, word::limit, limit);
short_value!(bool, word::flag, flag);

impl ParseValue for i64 {
    fn scan(scanner: &mut Scanner<'_>) -> Result<Self> {
        single(scanner, |word| word.int())
    }
}
