//! The table of peers, which holds one entry for each job and none for each process.

use candor_transport::Peer;

use crate::{Group, Rank};

/// A process, as every other names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Process {
    /// Tells its job from the others that it may meet.
    pub job: u32,
    /// Its rank in that job.
    pub rank: Rank,
}

/// The jobs that this process knows. Each one's ranks are a run of peers, and its own job comes first.
#[derive(Default)]
pub struct Processes {
    jobs: Vec<(u32, Group)>,
}

impl Processes {
    /// The processes of `job`, which has `size` of them. They become peers if they are not yet.
    pub fn add_job(&mut self, job: u32, size: u32) -> Group {
        if let Some((_, group)) = self.jobs.iter().find(|(known, _)| *known == job) {
            return group.clone();
        }
        let group = Group::range(self.jobs.iter().map(|(_, group)| group.size()).sum(), size);
        self.jobs.push((job, group.clone()));
        group
    }

    /// Who `peer` is.
    pub fn process(&self, peer: Peer) -> Option<Process> {
        self.jobs.iter().find_map(|(job, group)| Some(Process { job: *job, rank: group.rank_of(peer)? }))
    }

    /// The members of `group`, in a form that means the same to every process.
    pub fn roster(&self, group: &Group) -> Vec<u8> {
        let entry =
            |peer| self.jobs.iter().find_map(|(job, all)| Some([*job, all.size(), all.rank_of(peer)?]));
        group
            .peers()
            .flat_map(|peer| entry(peer).expect("every peer has a job"))
            .flat_map(u32::to_le_bytes)
            .collect()
    }

    /// The group that a [roster](Self::roster) lists, if it is one. Its members become peers if they are not yet.
    pub fn enrol(&mut self, roster: &[u8]) -> Option<Group> {
        let (words, []) = roster.as_chunks() else { return None };
        let (entries, []) = words.as_chunks() else { return None };
        let peers = entries.iter().map(|entry| {
            let [job, size, rank] = entry.map(u32::from_le_bytes);
            let all = self.add_job(job, size);
            (rank < all.size()).then(|| all.peer(rank))
        });
        peers.collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_second_job_extends_the_table_once() {
        let mut processes = Processes::default();
        processes.add_job(7, 4);
        assert_eq!(processes.add_job(9, 2).peers().collect::<Vec<_>>(), [4, 5]);
        assert_eq!(processes.add_job(9, 2).peer(0), 4);
        assert_eq!(processes.process(5), Some(Process { job: 9, rank: 1 }));
        assert_eq!(processes.process(6), None);
    }

    #[test]
    fn a_roster_names_the_same_processes_in_another_table() {
        let (mut here, mut there) = (Processes::default(), Processes::default());
        here.add_job(7, 4);
        here.add_job(9, 2);
        there.add_job(9, 2);
        let roster = here.roster(&Group::from_iter([3, 5, 0]));
        assert_eq!(there.enrol(&roster).unwrap().peers().collect::<Vec<_>>(), [5, 1, 2]);
        assert!(there.enrol(&roster[4..]).is_none());
    }
}
