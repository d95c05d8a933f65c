//! Docker's list of containers and its events, as versions 20 to 29 write them.

use std::fmt;
use std::io::{self, BufRead, BufReader, Read};

use serde::de::{SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::failure::Failure;
use super::table::{Change, Status, Table};
use crate::model::{ContainerId, Health};
use crate::runtimes::json::Text;

/// The list is parsed as it comes, so this bounds time more than memory.
const MAX_LIST_BYTES: u64 = 64 << 20;
/// An event has all the labels of its container.
const MAX_EVENT_BYTES: usize = 256 << 10;

/// The actions that [`parse_event`] knows. Leaves out the three events of each run of a check.
pub const EVENT_FILTER: &str = r#"{"type":["container"],"event":["health_status","start","restart","pause","unpause","die","destroy"]}"#;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Listed {
    id: Text,
    /// What `docker ps` shows, such as `Up 2 minutes (healthy)`.
    status: Text,
    /// Since Docker 29.
    health: Option<ListedHealth>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct ListedHealth {
    status: Text,
}

impl Listed {
    fn status(&self) -> Option<Status> {
        if let Some(health) = self.health.as_ref().and_then(|it| parse_health(&it.status)) {
            return Some(Status::Stated(health));
        }
        let mut parts = self
            .status
            .strip_prefix(b"Up")?
            .split(|it| b"()".contains(it));
        match parts.nth(1) {
            None => Some(Status::Stated(Health::NoCheck)),
            Some(b"Paused") => Some(Status::IfChecked(Health::Unhealthy)),
            Some(remark) => parse_health(remark).map(Status::Stated),
        }
    }
}

fn parse_health(word: &[u8]) -> Option<Health> {
    match word.trim_ascii() {
        b"healthy" => Some(Health::Healthy),
        b"unhealthy" => Some(Health::Unhealthy),
        b"starting" | b"health: starting" => Some(Health::Starting),
        b"none" => Some(Health::NoCheck),
        _ => None,
    }
}

pub fn parse_list(body: impl Read) -> Result<Table, Failure> {
    struct Rows<'a>(&'a mut Result<Table, Failure>);
    impl<'de> Visitor<'de> for Rows<'_> {
        type Value = ();

        fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
            formatter.write_str("an array")
        }

        fn visit_seq<A: SeqAccess<'de>>(self, mut array: A) -> Result<(), A::Error> {
            while let Ok(table) = self.0
                && let Some(listed) = array.next_element::<Listed>()?
            {
                if let Some((id, status)) = ContainerId::parse(&listed.id).zip(listed.status())
                    && let Err(failure) = table.set(id, status)
                {
                    *self.0 = Err(failure);
                }
            }
            Ok(())
        }
    }
    let (mut body, mut table) = (body.take(MAX_LIST_BYTES), Ok(Table::default()));
    let parsed = serde_json::Deserializer::from_reader(BufReader::new(&mut body))
        .deserialize_seq(Rows(&mut table));
    match parsed {
        Err(_) if body.limit() == 0 => Err(Failure::TooLarge),
        Err(error) if table.is_ok() => Err(error.into()),
        _ => table,
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct RawEvent {
    r#type: Text,
    action: Text,
    actor: Option<Actor>,
    /// The older names of the action and the actor's ID, which Docker 29 has dropped.
    #[serde(rename = "status")]
    status: Text,
    #[serde(rename = "id")]
    id: Text,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Actor {
    #[serde(rename = "ID")]
    id: Text,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Event {
    Changed(ContainerId, Change),
    Irrelevant,
    /// It could have been about any container.
    Unreadable,
    EndOfStream,
}

fn parse_event(line: &[u8]) -> Event {
    if line.trim_ascii().is_empty() {
        return Event::Irrelevant;
    }
    let Ok(event) = serde_json::from_slice::<RawEvent>(line) else {
        return Event::Unreadable;
    };
    let either = |new: Text, old| if new.is_empty() { old } else { new };
    let id = either(event.actor.unwrap_or_default().id, event.id);
    let change = match &*either(event.action, event.status) {
        _ if !matches!(&*event.r#type, b"" | b"container") => return Event::Irrelevant,
        b"start" => Change::Started,
        b"pause" => Change::Paused,
        b"restart" | b"unpause" | b"health_status" => Change::Other,
        b"die" | b"destroy" => Change::Ended,
        action => match action.strip_prefix(b"health_status:") {
            Some(result) => parse_health(result).map_or(Change::Other, Change::Result),
            None => return Event::Irrelevant,
        },
    };
    ContainerId::parse(&id).map_or(Event::Unreadable, |id| Event::Changed(id, change))
}

/// A stream with an event on each line.
pub struct Events<R> {
    pub stream: BufReader<R>,
    line: Vec<u8>,
}

impl<R: Read> Events<R> {
    pub fn new(stream: R) -> Self {
        Self {
            stream: BufReader::new(stream),
            line: Vec::new(),
        }
    }

    /// After an error, the next call goes on in the same line. A line that is too long comes as
    /// several unreadable events.
    pub fn read(&mut self) -> io::Result<Event> {
        let room = MAX_EVENT_BYTES - self.line.len();
        let mut stream = (&mut self.stream).take(room as u64);
        if stream.read_until(b'\n', &mut self.line)? == 0 {
            return Ok(Event::EndOfStream);
        }
        Ok(parse_event(&std::mem::take(&mut self.line)))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    fn id(number: usize) -> ContainerId {
        ContainerId::parse(format!("{number:064x}").as_bytes()).unwrap()
    }

    #[test]
    fn a_list_gives_health_in_its_text_or_in_a_field() {
        use Health::*;
        // The rest of a row, and the health of a container with a check and without one.
        for (row, expected) in [
            (r#""Status":"Up 2 minutes""#, [Some(NoCheck); 2]),
            (
                r#""Status":"Up About a minute (healthy)""#,
                [Some(Healthy); 2],
            ),
            (
                r#""Status":"Up 1 second (unhealthy)","Health":null"#,
                [Some(Unhealthy); 2],
            ),
            (
                r#""Status":"Up Less than a second (health: starting)""#,
                [Some(Starting); 2],
            ),
            (
                r#""Status":"Up 3 days (Paused)""#,
                [Some(Unhealthy), Some(NoCheck)],
            ),
            (
                r#""Status":"Up 3 days (Paused)","Health":{"Status":"none"}"#,
                [Some(NoCheck); 2],
            ),
            (
                r#""Health":{"Status":"healthy","FailingStreak":0}"#,
                [Some(Healthy); 2],
            ),
            (
                r#""Status":"Up 1 hour (healthy)","Health":{"Status":""}"#,
                [Some(Healthy); 2],
            ),
            (r#""Status":"Restarting (1) 2 seconds ago""#, [None; 2]),
            (r#""Status":"Up 1 hour (puzzled)""#, [None; 2]),
            (
                r#""Status":null,"Labels":{"Status":"Up (healthy)"}"#,
                [None; 2],
            ),
        ] {
            let list = format!(r#"[{{"Id":"short"}},{{"Id":"{}",{row}}}]"#, id(1));
            let table = parse_list(list.as_bytes()).unwrap();
            assert_eq!(
                [true, false].map(|it| table.health(&id(1), it)),
                expected,
                "{row}"
            );
        }
    }

    #[test]
    fn a_list_that_is_cut_off_or_no_list_is_refused() {
        for list in ["", "[", r#"[{"Id":"a"}"#, "{}", "<html>", "[1]"] {
            let parsed = parse_list(list.as_bytes());
            assert!(matches!(parsed, Err(Failure::Malformed)), "{list}");
        }
    }

    #[test]
    fn a_list_has_a_limited_number_of_containers() {
        let rows = (0..50_002).map(|it| format!(r#"{{"Id":"{it:064x}","Status":"Up"}}"#));
        let list = format!("[{}]", Vec::from_iter(rows).join(","));
        assert!(matches!(
            parse_list(list.as_bytes()),
            Err(Failure::TooLarge)
        ));
    }

    #[test]
    fn a_list_is_not_kept_in_memory() {
        let list = format!(r#"[{{"Labels":{{"a":"{}"}}}}]"#, "b".repeat(1 << 20));
        let memory = allocation_counter::measure(|| drop(parse_list(list.as_bytes()).unwrap()));
        assert!(memory.bytes_max < 32 << 10, "{memory:?}");
    }

    #[test]
    fn events_are_read_in_their_old_and_new_form() {
        let changed = |change| Event::Changed(id(1), change);
        for (line, expected) in [
            (
                r#"{"Type":"container","Action":"health_status: healthy","Actor":{"ID":"@"}}"#,
                changed(Change::Result(Health::Healthy)),
            ),
            (
                r#"{"status":"health_status: unhealthy","id":"@"}"#,
                changed(Change::Result(Health::Unhealthy)),
            ),
            (
                r#"{"status":"die","id":"@","Type":"container","Action":"die","Actor":{"ID":"@"}}"#,
                changed(Change::Ended),
            ),
            (
                r#"{"Action":"health_status: puzzled","id":"@","Actor":null}"#,
                changed(Change::Other),
            ),
            (
                r#"{"Action":"exec_start: echo health_status: healthy","id":"@"}"#,
                Event::Irrelevant,
            ),
            (
                r#"{"Type":"network","Action":"destroy","Actor":{"ID":"@"}}"#,
                Event::Irrelevant,
            ),
            (" \r\n", Event::Irrelevant),
            (r#"{"Action":"start"}"#, Event::Unreadable),
            ("{", Event::Unreadable),
        ] {
            let line = line.replace('@', &id(1).to_string());
            assert_eq!(parse_event(line.as_bytes()), expected, "{line}");
        }
    }

    /// Gives its text in pieces of these lengths, with a timeout for each 0.
    struct Pieces<'a>(&'a [u8], std::vec::IntoIter<usize>);

    impl Read for Pieces<'_> {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            match self.1.next().unwrap_or(usize::MAX).min(buffer.len()) {
                0 => Err(io::ErrorKind::TimedOut.into()),
                length => self.0.read(&mut buffer[..length]),
            }
        }
    }

    proptest! {
        #![proptest_config(Config { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn neither_borders_nor_timeouts_nor_a_long_line_cost_another_event(
            lengths in prop::collection::vec(0..12_usize, 0..60),
        ) {
            let start = |number| format!("{{\"status\":\"start\",\"id\":\"{}\"}}\r\n", id(number));
            let text = start(1) + &start(2) + &"x".repeat(MAX_EVENT_BYTES + 1) + "\n" + &start(3);
            let mut events = Events::new(Pieces(text.as_bytes(), lengths.into_iter()));
            let read = std::iter::repeat_with(|| events.read()).flatten().take(6);
            let started = |number| Event::Changed(id(number), Change::Started);
            let expected = [started(1), started(2), Event::Unreadable, Event::Unreadable, started(3), Event::EndOfStream];
            prop_assert_eq!(Vec::from_iter(read), expected);
        }
    }
}
