//! The values of one row, or of one entry of an index.

use crate::host::Fault;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value<'a> {
    Integer(i64),
    Text(&'a [u8]),
    Blob(&'a [u8]),
    /// Null or a real number.
    Other,
}

pub fn value(record: &[u8], column: usize) -> Result<Value<'_>, Fault> {
    let mut types = record;
    let header_length = varint(&mut types)?;
    let mut body = record;
    let header = take(&mut body, header_length)?;
    types = (header.get(record.len() - types.len()..)).ok_or(Fault::Malformed)?;
    let mut next = || {
        let serial_type = varint(&mut types)?;
        let length = match serial_type {
            0..=4 => serial_type,
            5 => 6,
            6 | 7 => 8,
            8 | 9 => 0,
            10 | 11 => return Err(Fault::Malformed),
            _ => (serial_type - 12) / 2,
        };
        let bytes = take(&mut body, length)?;
        Ok(match serial_type {
            0 | 7 => Value::Other,
            1..=6 => {
                let sign = i64::from(bytes[0].cast_signed() >> 7);
                Value::Integer((bytes.iter()).fold(sign, |high, &low| high << 8 | i64::from(low)))
            }
            8 | 9 => Value::Integer((serial_type == 9).into()),
            _ if serial_type % 2 == 0 => Value::Blob(bytes),
            _ => Value::Text(bytes),
        })
    };
    for _ in 0..column {
        next()?;
    }
    next()
}

/// Takes up to eight bytes of seven bits, the highest first, and then one of eight.
pub fn varint(bytes: &mut &[u8]) -> Result<u64, Fault> {
    let mut value = 0;
    for _ in 0..8 {
        let byte = take(bytes, 1)?[0];
        value = value << 7 | u64::from(byte & 0x7f);
        if byte < 0x80 {
            return Ok(value);
        }
    }
    Ok(value << 8 | u64::from(take(bytes, 1)?[0]))
}

pub fn take<'a>(bytes: &mut &'a [u8], count: u64) -> Result<&'a [u8], Fault> {
    let count = usize::try_from(count).map_err(|_| Fault::Malformed)?;
    bytes.split_off(..count).ok_or(Fault::Malformed)
}
