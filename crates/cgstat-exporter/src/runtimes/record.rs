//! What a runtime knows of one container.

use super::json::Pairs;
use crate::host::{Fault, HostDir};
use crate::model::{ContainerId, LastExit, Metadata, Name, Pid, PodName};

/// For a name, an image, a pod or a namespace.
const MAX_NAME_BYTES: usize = 1 << 10;
/// Queries pick out containers with `image!=""`, so a container is never without one.
const UNKNOWN_IMAGE: &[u8] = b"unknown";

pub const CONTAINER_NAME: &str = "io.kubernetes.container.name";
pub const POD_NAME: &str = "io.kubernetes.pod.name";
pub const POD_NAMESPACE: &str = "io.kubernetes.pod.namespace";

#[derive(Debug, Default)]
pub struct Record {
    pub metadata: Metadata,
    /// Set while a container that has ended does not run again.
    pub exit_code: Option<i64>,
    pub pid: Option<Pid>,
    pub network: Network,
    /// Whether it is the container that holds a Kubernetes pod's namespaces open.
    pub is_sandbox: bool,
    /// What is missing from the record, and why.
    pub gap: Option<(&'static Gap, Fault)>,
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

/// A file in each container's folder that has the exit code only until the next start. Its runtime
/// renames a new one into its place at each change.
pub struct ExitRecord {
    pub runtime: &'static str,
    pub file: &'static str,
    /// Takes the directory of the containers' folders.
    pub read: fn(&HostDir, &ContainerId) -> Result<LastExit, Fault>,
}

/// A part of a record that a container can do without, in the words of a warning.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Gap {
    /// Follows "containers lack".
    pub part: &'static str,
    /// Where below the runtime's root the part comes from.
    pub file: &'static str,
}

impl Record {
    /// Only a pod's sandbox may be without an image.
    pub fn new(name: &[u8], image: &[u8], is_sandbox: bool) -> Result<Self, Fault> {
        if name.is_empty() {
            return Err(Fault::Malformed);
        }
        let is_unknown = image.is_empty() && !is_sandbox;
        Ok(Self {
            metadata: Metadata {
                name: cut(name),
                image: cut(if is_unknown { UNKNOWN_IMAGE } else { image }),
                ..Metadata::default()
            },
            is_sandbox,
            ..Self::default()
        })
    }

    /// Takes the pod's and the container's names from the labels that kubelet sets.
    pub fn set_pod(&mut self, labels: &Pairs) {
        self.metadata.pod = PodName {
            namespace: cut(labels.get(POD_NAMESPACE)),
            name: cut(labels.get(POD_NAME)),
        };
        if self.metadata.pod != PodName::default() {
            self.metadata.name_in_pod = cut(labels.get(CONTAINER_NAME));
        }
    }
}

fn cut(name: &[u8]) -> Name {
    name[..name.len().min(MAX_NAME_BYTES)].into()
}
