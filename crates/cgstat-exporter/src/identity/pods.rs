//! The tracked Kubernetes pods.

use std::collections::HashMap;
use std::path::PathBuf;

use slab::Slab;

use super::path::PodUid;
use super::{Identity, Role};
use crate::host::Host;
use crate::host::{Fault, Fingerprint, HostDir};
use crate::runtimes::metadata::pod_labels;

pub struct Pod {
    pub identity: Identity,
    pub generation: u32,
    /// Whether this scrape has settled which cgroup reports the pod's traffic.
    pub is_reported: bool,
    /// The key of a sandbox that has no process of its own.
    pub idle_sandbox: Option<u32>,
    uid: PodUid,
}

pub struct Pods {
    pub all: Slab<Pod>,
    by_uid: HashMap<PodUid, usize>,
    /// kubelet names the folders here `NAMESPACE_POD_UID`.
    logs: Vec<PathBuf>,
    /// The state of the log folder when every tracked pod was last looked for in it.
    searched: Fingerprint,
}

impl Pods {
    pub fn new(host: &Host) -> Self {
        let logs = host.roots().map(|root| root.join("var/log/pods")).collect();
        Self {
            all: Slab::new(),
            by_uid: HashMap::new(),
            logs,
            searched: Fingerprint::default(),
        }
    }

    pub fn add(&mut self, uid: PodUid) -> usize {
        self.searched = Fingerprint::default();
        self.by_uid.insert(uid, self.all.vacant_key());
        self.all.insert(Pod {
            identity: Identity::blank(Role::Pod),
            generation: 0,
            is_reported: false,
            idle_sandbox: None,
            uid,
        })
    }

    pub fn remove(&mut self, key: usize) {
        let uid = self.all.remove(key).uid;
        if self.by_uid.get(&uid) == Some(&key) {
            self.by_uid.remove(&uid);
            self.by_uid.shrink_to(self.by_uid.len() * 2);
        }
    }

    pub fn get_mut(&mut self, uid: PodUid) -> Option<&mut Pod> {
        self.all.get_mut(*self.by_uid.get(&uid)?)
    }

    /// A pod never changes its name, so the first one given stays.
    pub fn name(&mut self, uid: PodUid, labels: &str) {
        if let Some(pod) = self
            .get_mut(uid)
            .filter(|pod| pod.identity.labels.is_empty() && !labels.is_empty())
        {
            pod.identity.labels = labels.into();
            pod.generation += 1;
        }
    }

    /// Names the pods that no container has named, such as one whose containers have all ended.
    pub fn name_from_logs(&mut self) -> Result<(), Fault> {
        if self
            .all
            .iter()
            .all(|(_, pod)| !pod.identity.labels.is_empty())
        {
            return Ok(());
        }
        let logs = self
            .logs
            .iter()
            .find_map(|path| HostDir::open(path).ok())
            .ok_or(Fault::Missing)?;
        let stamp = logs.own_stamp()?;
        if stamp.state != self.searched {
            logs.for_each_name(|name| {
                let mut parts = name.splitn(3, |&byte| byte == b'_');
                if let (Some(namespace), Some(pod), Some(uid)) = (
                    parts.next(),
                    parts.next(),
                    parts.next().and_then(PodUid::parse),
                ) && self
                    .get_mut(uid)
                    .is_some_and(|pod| pod.identity.labels.is_empty())
                {
                    self.name(uid, &pod_labels(namespace, pod));
                }
            })?;
            self.searched = stamp.proof();
        }
        Ok(())
    }
}
