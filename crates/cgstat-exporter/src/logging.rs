//! Writes each log record to standard error as exactly one line.

use std::io::Write;
use std::sync::Mutex;
use std::time::{Duration, Instant, SystemTime};

use clap::ValueEnum;
use log::{LevelFilter, Log, Metadata, Record};

use crate::lock::lock;

const REPEAT_INTERVAL: Duration = Duration::from_secs(60);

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

pub fn init(options: Options) {
    if log::set_boxed_logger(Box::new(Logger(options.format))).is_ok() {
        log::set_max_level(match options.level {
            Level::Debug => LevelFilter::Debug,
            Level::Info => LevelFilter::Info,
            Level::Warn => LevelFilter::Warn,
            Level::Error => LevelFilter::Error,
        });
        std::panic::set_hook(Box::new(|panic| log::error!("{panic}")));
    }
}

struct Logger(Format);

impl Log for Logger {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.level() <= log::max_level()
    }

    fn log(&self, record: &Record<'_>) {
        let message = record.args().to_string();
        let line = line(self.0, SystemTime::now(), record.level(), &message);
        // A log that cannot be written is no reason to stop serving.
        let _ = std::io::stderr().write_all(line.as_bytes());
    }

    fn flush(&self) {}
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
