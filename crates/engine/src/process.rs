//! The table of peers, which holds one entry for each job and none for each process.

use candor_transport::Peer;

use crate::{Group, Rank};

/// A process, as every other names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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
}
