//! Counts each process once in a scrape, with its descriptors.
//!
//! On v1 one process can be listed many times: in each hierarchy, under different cgroups, and in
//! each cgroup that has one of its threads. So all lists are gathered first, and each process then
//! goes to the most specific workload that lists it.

use super::system::System;
use crate::metrics::{Snapshot, SubjectId, formulas};
use crate::model::{Field, Need, Pid, WorkloadKind};

/// Reused, so that a scrape does not allocate.
#[derive(Default)]
pub struct ProcessCounter {
    cgroups: Vec<Listed>,
    /// The heads, and the cgroups that are in no workload.
    owners: Vec<Owner>,
    /// A PID, its owner's rank, and an index into `owners`.
    claims: Vec<(u32, u8, u32)>,
    pids: Vec<u32>,
}

struct Listed {
    subject: SubjectId,
    owner: usize,
    is_inner: bool,
}

struct Owner {
    /// The lowest wins a process.
    rank: u8,
    /// Faulty if any of its lists is, and absent if all are.
    lists: Field<()>,
}

impl ProcessCounter {
    /// Also gives back the memory of a spike that has passed, such as a fork bomb.
    pub fn clear(&mut self) {
        self.pids.clear();
        self.pids.shrink_to(self.claims.len() * 2);
        self.claims.shrink_to(self.claims.len() * 2);
        self.cgroups.clear();
        self.owners.clear();
        self.claims.clear();
    }

    /// Adds the head of a workload of `kind`, or a cgroup that is in none.
    pub fn add_owner(
        &mut self,
        subject: SubjectId,
        kind: Option<WorkloadKind>,
        list: Field<&[u32]>,
    ) {
        let rank = match kind {
            None => 2,
            Some(WorkloadKind::Service | WorkloadKind::Scope) => 1,
            Some(_) => 0,
        };
        let (owner, is_inner) = (self.owners.len(), false);
        self.owners.push(Owner {
            rank,
            lists: Field::Absent,
        });
        self.cgroups.push(Listed {
            subject,
            owner,
            is_inner,
        });
        self.add_inner(None, list);
    }

    /// Adds a cgroup below the latest head. It has no subject if it is not exported.
    pub fn add_inner(&mut self, subject: Option<SubjectId>, list: Field<&[u32]>) {
        let Some(Owner { rank, lists }) = self.owners.last_mut() else {
            return;
        };
        if *lists != Field::Faulty {
            *lists = list.map(drop).or_if_absent(|| *lists);
        }
        let (rank, owner, is_inner) = (*rank, self.owners.len() - 1, true);
        let pids = list.value().unwrap_or_default();
        self.claims
            .extend(pids.iter().map(|&pid| (pid, rank, owner as u32)));
        let subject = subject.filter(|_| list.value().is_some());
        self.cgroups.extend(subject.map(|subject| Listed {
            subject,
            owner,
            is_inner,
        }));
    }

    pub fn collect(&mut self, system: &mut System, out: &mut Snapshot) {
        let wants_descriptors = out.contents().needs().has(Need::Descriptors);
        self.claims.sort_unstable();
        // Every process outside our PID namespace is listed as 0.
        self.claims
            .dedup_by(|later, first| later.0 == first.0 && Pid::new(first.0).is_some());
        self.claims.sort_unstable_by_key(|&(.., owner)| owner);
        let (mut claims, mut counts) = (&self.claims[..], [None; 3]);
        for &Listed {
            subject,
            owner,
            is_inner,
        } in &self.cgroups
        {
            if !is_inner {
                let own;
                (own, claims) =
                    claims.split_at(claims.partition_point(|it| it.2 as usize <= owner));
                self.pids.clear();
                self.pids.extend(own.iter().map(|&(pid, ..)| pid));
                let lists = self.owners[owner].lists;
                let open = lists.and_then(|()| match wants_descriptors {
                    true => system.count_descriptors(&self.pids),
                    false => Field::Absent,
                });
                let processes = lists.map(|()| own.len() as u64);
                counts = [
                    processes,
                    open.map(|it| it.all),
                    open.and_then(|it| it.sockets),
                ]
                .map(Field::value);
            }
            out.resume(subject);
            formulas::put_processes(
                out,
                counts.map(|count| count.map(|it| if is_inner { 0 } else { it })),
            );
        }
    }
}
