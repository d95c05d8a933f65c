//! The tracked Kubernetes pods.

use std::collections::HashMap;
use std::sync::Arc;

use slab::Slab;

use crate::host::{Fault, Fingerprint, Host, HostDir};
use crate::model::{Identity, Pid, PodName, PodUid, Role};

/// kubelet names the directories here `NAMESPACE_POD_UID`.
pub const LOGS: &str = "/var/log/pods";

pub struct Pod {
    pub identity: Arc<Identity>,
    /// The process whose interfaces the pod itself reports, for want of a sandbox.
    pub network_pid: Option<Pid>,
    /// Whether this scrape has settled which cgroup reports the pod's traffic.
    pub is_reported: bool,
    /// The key of a sandbox that has no process of its own.
    pub idle_sandbox: Option<u32>,
    uid: PodUid,
}

impl Pod {
    fn is_named(&self) -> bool {
        self.identity.unknowns() == 0
    }
}

#[derive(Default)]
pub struct Pods {
    pub all: Slab<Pod>,
    by_uid: HashMap<PodUid, usize>,
    /// The state of the log directory when every tracked pod was last looked for in it.
    searched: Fingerprint,
}

impl Pods {
    pub fn add(&mut self, uid: PodUid) -> usize {
        self.searched = Fingerprint::default();
        self.by_uid.insert(uid, self.all.vacant_key());
        self.all.insert(Pod {
            identity: identity(PodName::default()),
            network_pid: None,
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
    pub fn name(&mut self, uid: PodUid, name: &PodName) {
        if let Some(pod) = self.get_mut(uid).filter(|pod| !pod.is_named()) {
            pod.identity = identity(name.clone());
        }
    }

    /// Names the pods that no container has named, such as one whose containers have all ended.
    pub fn name_from_logs(&mut self, host: &Host) -> Result<(), Fault> {
        if self.all.iter().all(|(_, pod)| pod.is_named()) {
            return Ok(());
        }
        let logs = HostDir::open(&host.path(LOGS))?;
        let stamp = logs.own_stamp()?;
        if stamp.state != self.searched {
            logs.for_each_name(|name| {
                let mut parts = name.splitn(3, |&byte| byte == b'_');
                if let (Some(namespace), Some(name)) = (parts.next(), parts.next())
                    && let Some(uid) = parts.next().and_then(PodUid::parse)
                {
                    let (namespace, name) = (namespace.into(), name.into());
                    self.name(uid, &PodName { namespace, name });
                }
            })?;
            self.searched = stamp.proof();
        }
        Ok(())
    }
}

fn identity(name: PodName) -> Arc<Identity> {
    Arc::new(Identity {
        role: Role::Pod(name),
        ..Identity::default()
    })
}
