use std::time::Duration;

use crate::file::files;
use crate::parse::{ParseValue, Plain, Scanner};
use crate::{Error, Result};

files! {
    /// time spent waiting for a CPU, in microseconds and percent.
    CPU_PRESSURE: Pressure = "cpu.pressure";
    /// time spent waiting for memory, in microseconds and percent.
    MEMORY_PRESSURE: Pressure = "memory.pressure";
    /// time spent waiting for I/O, in microseconds and percent.
    IO_PRESSURE: Pressure = "io.pressure";
    /// time lost to interrupts, in microseconds and percent. It has only a `full` line.
    IRQ_PRESSURE: Pressure = "irq.pressure";
}

/// The contents of a `*.pressure` file.
#[derive(Clone, Debug, PartialEq)]
pub struct Pressure {
    some: Option<Stall>,
    full: Option<Stall>,
    first_error: Option<Error>,
}

impl Pressure {
    /// `some`: time in which at least one task was stalled.
    pub fn some(&self) -> Option<Stall> {
        self.some
    }

    /// `full`: time in which every task that was not idle was stalled.
    pub fn full(&self) -> Option<Stall> {
        self.full
    }

    /// Why the first bad line was skipped, if there was one.
    pub fn first_error(&self) -> Option<&Error> {
        self.first_error.as_ref()
    }

    fn take_line(&mut self, scanner: &mut Scanner<'_>) -> Result<()> {
        if let Some(stall) = scanner.plain_line(|line| Stall::plain(b"some", line)) {
            self.some = Some(stall);
            return Ok(());
        }
        if let Some(stall) = scanner.plain_line(|line| Stall::plain(b"full", line)) {
            self.full = Some(stall);
            return Ok(());
        }
        let line = match scanner.word().bytes {
            b"some" => &mut self.some,
            b"full" => &mut self.full,
            _ => return Ok(()),
        };
        *line = Some(Stall::scan(scanner)?);
        Ok(())
    }
}

impl ParseValue for Pressure {
    fn skipped(&self) -> Option<&Error> {
        self.first_error()
    }

    fn scan(scanner: &mut Scanner<'_>) -> Result<Self> {
        scanner.first_line()?;
        let mut pressure = Self {
            some: None,
            full: None,
            first_error: None,
        };
        loop {
            if let Err(error) = pressure.take_line(scanner) {
                pressure.first_error.get_or_insert(error);
            }
            if !scanner.next_line() {
                return Ok(pressure);
            }
        }
    }
}

/// One line of a `*.pressure` file.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stall {
    avg10: Option<f64>,
    avg60: Option<f64>,
    avg300: Option<f64>,
    total: u64,
}

impl Stall {
    /// `avg10`: the percentage of time stalled, averaged over 10 seconds.
    pub fn avg10(&self) -> Option<f64> {
        self.avg10
    }

    /// `avg60`: the percentage of time stalled, averaged over 60 seconds.
    pub fn avg60(&self) -> Option<f64> {
        self.avg60
    }

    /// `avg300`: the percentage of time stalled, averaged over 300 seconds.
    pub fn avg300(&self) -> Option<f64> {
        self.avg300
    }

    /// `total`: microseconds stalled.
    pub fn total(&self) -> u64 {
        self.total
    }

    /// [`total`](Self::total) as a duration.
    pub fn duration(&self) -> Duration {
        Duration::from_micros(self.total)
    }

    #[inline(always)]
    fn plain(kind: &[u8], line: &mut Plain<'_>) -> Option<Self> {
        line.literal(kind)?;
        line.literal(b" avg10=")?;
        let avg10 = Some(line.percent()?);
        line.literal(b" avg60=")?;
        let avg60 = Some(line.percent()?);
        line.literal(b" avg300=")?;
        let avg300 = Some(line.percent()?);
        line.literal(b" total=")?;
        Some(Self {
            avg10,
            avg60,
            avg300,
            total: line.uint()?,
        })
    }

    fn scan(scanner: &mut Scanner<'_>) -> Result<Self> {
        let (mut avg10, mut avg60, mut avg300, mut total) = (None, None, None, None);
        loop {
            let word = scanner.word();
            if word.bytes.is_empty() {
                let total = total.ok_or_else(|| word.malformed("expected total="))?;
                return Ok(Self {
                    avg10,
                    avg60,
                    avg300,
                    total,
                });
            } else if let Some(value) = word.strip_prefix(b"avg10=") {
                avg10 = Some(value.decimal()?);
            } else if let Some(value) = word.strip_prefix(b"avg60=") {
                avg60 = Some(value.decimal()?);
            } else if let Some(value) = word.strip_prefix(b"avg300=") {
                avg300 = Some(value.decimal()?);
            } else if let Some(value) = word.strip_prefix(b"total=") {
                total = Some(value.uint()?);
            } else if word.split(b'=').is_none() {
                return Err(word.malformed("expected key=value"));
            }
        }
    }
}
