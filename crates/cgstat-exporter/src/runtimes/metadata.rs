//! What a runtime's files say of a container, and the labels made from it.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use serde::de::{Deserialize, Deserializer, Visitor};

use crate::host::files::number;
use crate::host::{Fault, Fingerprint, HostDir};
use crate::identity::Options;
use crate::identity::processes::Pid;
use crate::metrics::{Collector, Collectors, push_label};

/// For all `container_label_*` of one container, as they go on the wire.
pub const MAX_LABEL_BYTES: usize = 32 << 10;
/// For a name, an image, a pod or a namespace.
const MAX_NAME_BYTES: usize = 1 << 10;

pub const CONTAINER_NAME: &str = "io.kubernetes.container.name";
pub const POD_NAME: &str = "io.kubernetes.pod.name";
pub const POD_NAMESPACE: &str = "io.kubernetes.pod.namespace";
/// Queries pick out containers with `image!=""`, so a container is never without one.
const UNKNOWN_IMAGE: &[u8] = b"unknown";

/// A JSON string that need not be UTF-8. `null` is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Text(pub Vec<u8>);

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Bytes;
        impl<'de> Visitor<'de> for Bytes {
            type Value = Text;

            fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                formatter.write_str("a string")
            }

            fn visit_none<E>(self) -> Result<Text, E> {
                Ok(Text::default())
            }

            fn visit_some<D: Deserializer<'de>>(self, deserializer: D) -> Result<Text, D::Error> {
                deserializer.deserialize_bytes(self)
            }

            fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Text, E> {
                Ok(Text(bytes.into()))
            }
        }
        deserializer.deserialize_option(Bytes)
    }
}

impl std::ops::Deref for Text {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

/// Unix seconds of an RFC 3339 time. Go's zero time, which means "never", gives `None`.
pub fn unix_time(text: &[u8]) -> Option<u64> {
    // humantime knows only UTC, and CRI-O and Podman can write local time.
    let (clock, seconds_behind) = match *text {
        [ref clock @ .., sign @ (b'+' | b'-'), h1, h2, b':', m1, m2] => {
            let minutes = number::<i64>(&[h1, h2])? * 60 + number::<i64>(&[m1, m2])?;
            (clock, minutes * if sign == b'+' { -60 } else { 60 })
        }
        _ => (text.strip_suffix(b"Z")?, 0),
    };
    let time = humantime::parse_rfc3339_weak(str::from_utf8(clock).ok()?).ok()?;
    let seconds = time.duration_since(SystemTime::UNIX_EPOCH).ok()?.as_secs();
    seconds.checked_add_signed(seconds_behind)
}

/// Labels or annotations, in the order of their keys.
#[derive(Debug, Default, serde::Deserialize)]
pub struct Pairs(Option<BTreeMap<Text, Text>>);

impl Pairs {
    /// Empty if there is no such key.
    pub fn get(&self, key: &str) -> &[u8] {
        self.iter()
            .find(|(known, _)| *known == key.as_bytes())
            .map_or(b"", |(_, value)| value)
    }

    /// The first of `keys` that has a value.
    pub fn first(&self, keys: &[&str]) -> &[u8] {
        keys.iter()
            .map(|key| self.get(key))
            .find(|value| !value.is_empty())
            .unwrap_or_default()
    }

    pub fn set(&mut self, key: &str, value: &[u8]) {
        self.0
            .get_or_insert_default()
            .insert(Text(key.into()), Text(value.into()));
    }

    fn iter(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        self.0
            .iter()
            .flatten()
            .map(|(key, value)| (&**key, &**value))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Network {
    /// The runtime's files have not been read.
    #[default]
    Unknown,
    Own,
    /// The host's or another container's, which is reported again unless an option says not to.
    Shared,
    /// Reported by the pod's sandbox, or by the container that owns it.
    Joined,
}

/// The folder that holds what a container has written.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Layer {
    pub root: PathBuf,
    /// Comes from the runtime's files, and so must not be followed out of `root`.
    pub path: Vec<u8>,
}

#[derive(Debug, Default)]
pub struct Metadata {
    pub labels: String,
    /// The part of `labels` that the container's pod has too.
    pub pod_labels: String,
    pub created: Option<u64>,
    pub started: Option<u64>,
    pub restarts: Option<u64>,
    /// Set once a container has run and ended.
    pub exit_code: Option<i64>,
    pub pid: Option<Pid>,
    pub network: Network,
    pub is_sandbox: bool,
    pub layer: Option<Arc<Layer>>,
}

impl Metadata {
    /// Only a pod's sandbox may be without an image.
    pub fn new(name: &[u8], image: &[u8], is_sandbox: bool) -> Result<Self, Fault> {
        if name.is_empty() {
            return Err(Fault::Malformed);
        }
        let mut labels = String::new();
        push_name(&mut labels, "name", name);
        push_name(
            &mut labels,
            "image",
            if image.is_empty() && !is_sandbox {
                UNKNOWN_IMAGE
            } else {
                image
            },
        );
        Ok(Self {
            labels,
            is_sandbox,
            ..Self::default()
        })
    }

    /// Adds the labels that kubelet derives from a container's own.
    pub fn add_kubelet_labels(&mut self, labels: &Pairs) {
        self.pod_labels = pod_labels(labels.get(POD_NAMESPACE), labels.get(POD_NAME));
        if !self.pod_labels.is_empty() {
            push_name(&mut self.labels, "container", labels.get(CONTAINER_NAME));
            append(&mut self.labels, &self.pod_labels);
        }
    }

    pub fn add_labels(&mut self, escaped: &str) {
        append(&mut self.labels, escaped);
    }
}

pub fn pod_labels(namespace: &[u8], pod: &[u8]) -> String {
    let mut labels = String::new();
    push_name(&mut labels, "namespace", namespace);
    push_name(&mut labels, "pod", pod);
    labels
}

fn push_name(labels: &mut String, name: &str, value: &[u8]) {
    push_label(labels, name, &value[..value.len().min(MAX_NAME_BYTES)]);
}

fn append(labels: &mut String, escaped: &str) {
    if !labels.is_empty() && !escaped.is_empty() {
        labels.push(',');
    }
    labels.push_str(escaped);
}

/// What every runtime's parser needs: the options, a buffer, and counts of the work done.
pub struct Reader {
    pub options: Options,
    pub collectors: Collectors,
    pub parses: u64,
    pub labels_dropped: u64,
    contents: Vec<u8>,
}

impl Reader {
    pub fn new(options: Options) -> Self {
        Self {
            options,
            collectors: Collectors::default(),
            parses: 0,
            labels_dropped: 0,
            contents: Vec::new(),
        }
    }

    pub fn wants(&self, collector: Collector) -> bool {
        self.collectors.has(collector)
    }

    pub fn wants_labels(&self) -> bool {
        self.options.all_labels || !self.options.allowed_labels.is_empty()
    }

    /// Parses the file, unless it is as `seen` describes it.
    pub fn json_if_changed<T: for<'de> Deserialize<'de>>(
        &mut self,
        folder: &HostDir,
        path: fmt::Arguments<'_>,
        seen: &mut Fingerprint,
    ) -> Result<Option<T>, Fault> {
        if !folder.read_if_changed(path, seen, &mut self.contents)? {
            return Ok(None);
        }
        self.parses += 1;
        Ok(Some(serde_json::from_slice(&self.contents)?))
    }

    /// A small file without surrounding white space, and when it was written.
    pub fn word(
        &mut self,
        folder: &HostDir,
        path: fmt::Arguments<'_>,
    ) -> Result<(&[u8], Option<u64>), Fault> {
        let stamp = folder.read(path, &mut self.contents)?;
        Ok((self.contents.trim_ascii(), stamp.modified))
    }

    /// Escapes the wanted labels. Of keys that give the same name, the first in byte order wins.
    /// Past the limit, the longest labels are left out.
    pub fn container_labels(&mut self, labels: &Pairs) -> String {
        let mut by_name = BTreeMap::new();
        for (key, value) in labels.iter() {
            let is_wanted = self.options.all_labels
                || self
                    .options
                    .allowed_labels
                    .iter()
                    .any(|allowed| allowed.as_bytes() == key);
            if is_wanted && !value.is_empty() {
                by_name.entry(label_name(key)).or_insert(value);
            }
        }
        let escape = |(name, value): (String, _)| {
            let mut label = String::new();
            push_label(&mut label, &name, value);
            label
        };
        let mut escaped: Vec<String> = by_name.into_iter().map(escape).collect();
        escaped.sort_by_key(String::len);
        let mut total = 0;
        let fitting = escaped.iter().take_while(|label| {
            total += label.len() + 1;
            total <= MAX_LABEL_BYTES
        });
        let fitting = fitting.count();
        self.labels_dropped += (escaped.len() - fitting) as u64;
        escaped.truncate(fitting);
        escaped.sort();
        escaped.join(",")
    }
}

/// The prefix keeps these names apart from every other label.
fn label_name(key: &[u8]) -> String {
    let key = String::from_utf8_lossy(key);
    let valid = key.chars().map(|character| {
        if character.is_ascii_alphanumeric() {
            character
        } else {
            '_'
        }
    });
    "container_label_".chars().chain(valid).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn times_of_any_zone() {
        for (text, seconds) in [
            ("2026-01-01T10:00:00Z", Some(1_767_261_600)),
            ("2026-01-01T12:00:00.123456789+02:00", Some(1_767_261_600)),
            ("2026-01-01T06:30:00-03:30", Some(1_767_261_600)),
            ("0001-01-01T00:00:00Z", None),
            ("2026-01-01T10:00:00", None),
            ("", None),
        ] {
            assert_eq!(super::unix_time(text.as_bytes()), seconds, "{text}");
        }
    }
}
