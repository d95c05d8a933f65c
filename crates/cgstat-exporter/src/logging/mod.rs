//! Writes each log record to standard error as exactly one line.

mod queue;

use std::os::fd::AsFd;
use std::sync::{LazyLock, Mutex};
use std::time::{Duration, Instant, SystemTime};
use std::{io, thread};

use clap::ValueEnum;
use log::{LevelFilter, Log, Metadata, Record};
use prometheus::IntCounter;

use crate::lock::lock;
use queue::Queue;

const REPEAT_INTERVAL: Duration = Duration::from_secs(60);

static QUEUE: LazyLock<Queue> = LazyLock::new(Queue::default);

/// Lets one kind of message through once a minute, so that a lasting fault cannot flood the log.
#[derive(Default)]
pub struct Throttle(Mutex<Option<Instant>>);

impl Throttle {
    pub fn admits(&self) -> bool {
        let mut last = lock(&self.0);
        let is_due = last.is_none_or(|at| at.elapsed() >= REPEAT_INTERVAL);
        if is_due {
            *last = Some(Instant::now());
        }
        is_due
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub enum Level {
    Debug,
    #[default]
    Info,
    Warn,
    Error,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub enum Format {
    // The name that other exporters give to their format for people.
    #[default]
    #[value(alias = "logfmt")]
    Text,
    Json,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    pub level: Level,
    pub format: Format,
}

/// Call it once, and [`flush`] before the process ends.
pub fn init(Options { level, format }: Options) {
    let notice = move |lost| {
        let message = format!("lost {lost} log lines here: standard error did not take them");
        line(format, SystemTime::now(), log::Level::Warn, &message)
    };
    let writer = thread::Builder::new().name("log".into());
    let has_writer = writer
        .spawn(move || QUEUE.write_to(io::stderr().as_fd(), notice))
        .is_ok();
    if log::set_boxed_logger(Box::new(Logger { format, has_writer })).is_ok() {
        log::set_max_level(match level {
            Level::Debug => LevelFilter::Debug,
            Level::Info => LevelFilter::Info,
            Level::Warn => LevelFilter::Warn,
            Level::Error => LevelFilter::Error,
        });
        std::panic::set_hook(Box::new(|panic| {
            log::error!("{panic}");
            // The process may be about to end.
            flush();
        }));
    }
}

/// Waits briefly for the lines that have not been written yet.
pub fn flush() {
    QUEUE.flush();
}

/// Keeps lines back until it is dropped, for as long as something else draws on their terminal.
pub struct Hold(());

impl Hold {
    pub fn start() -> Self {
        flush();
        QUEUE.hold(true);
        Self(())
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        QUEUE.hold(false);
        flush();
    }
}

pub fn count_drops_in(counter: &IntCounter) {
    QUEUE.count_drops_in(counter);
}

struct Logger {
    format: Format,
    /// A process that can start no thread cannot serve either, and still has to say so.
    has_writer: bool,
}

impl Log for Logger {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.level() <= log::max_level()
    }

    fn log(&self, record: &Record<'_>) {
        let message = record.args().to_string();
        let line = line(self.format, SystemTime::now(), record.level(), &message);
        if self.has_writer {
            QUEUE.push(&line);
        } else {
            let _ = queue::write(io::stderr().as_fd(), &line);
        }
    }

    fn flush(&self) {
        flush();
    }
}

fn line(format: Format, time: SystemTime, level: log::Level, message: &str) -> String {
    let time = humantime::format_rfc3339_millis(time.max(SystemTime::UNIX_EPOCH));
    let message = printable(message);
    match format {
        Format::Text => format!("{time} {level:<5} {message}\n"),
        Format::Json => {
            let message = serde_json::Value::from(message);
            format!("{{\"time\":\"{time}\",\"level\":\"{level}\",\"msg\":{message}}}\n")
        }
    }
}

/// Escapes whatever could end a line or steer a terminal: messages quote names that anyone picks.
fn printable(message: &str) -> String {
    let mut text = String::with_capacity(message.len());
    for character in message.chars() {
        if character.is_control() || matches!(character, '\u{2028}' | '\u{2029}') {
            text.extend(character.escape_default());
        } else {
            text.push(character);
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_cannot_forge_a_line() {
        let message = "é \"a\"\nERROR b\r\x1b[2J\u{85}\u{2028}";
        let escaped = r#"é "a"\nERROR b\r\u{1b}[2J\u{85}\u{2028}"#;
        let line = |format| line(format, SystemTime::UNIX_EPOCH, log::Level::Warn, message);
        let time = "1970-01-01T00:00:00.000Z";

        assert_eq!(line(Format::Text), format!("{time} WARN  {escaped}\n"));
        assert_eq!(
            serde_json::from_str::<serde_json::Value>(&line(Format::Json)).unwrap(),
            serde_json::json!({"time": time, "level": "WARN", "msg": escaped})
        );
    }
}
