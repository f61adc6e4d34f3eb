//! An agent's hub, through which the ranks of its host take part in the diagnosis of hangs and crashes.

use std::io;
use std::time::Instant;

use candor_diagnose::Charter;
use candor_watch::Hub;

use super::Agent;
use crate::plan::Plan;
use crate::tree::{Duty, Node};

pub(super) fn open_hub(plan: &Plan, node: &Node) -> io::Result<Hub> {
    let (size, hosts) = (plan.layout.size(), plan.layout.hosts());
    let commands: Vec<_> = plan.job.programs.iter().map(|program| program.command_line()).collect();
    let charter = Charter {
        job: plan.identity(),
        command: commands.join(" : "),
        size,
        hosts,
        host: node.host().unwrap_or(hosts),
        ranks: node.host().into_iter().flat_map(|host| plan.layout.ranks_on(host)).collect(),
    };
    if node.supervisor().is_some() { Hub::root(charter, true) } else { Hub::branch(charter) }
}

impl Agent<'_> {
    pub(super) fn serve_hub(&mut self) -> io::Result<()> {
        self.hub.serve()?;
        self.read_hub();
        Ok(())
    }

    pub(super) fn instruct_hub(&mut self, duty: Duty) {
        match duty {
            Duty::Hear(rank, testimony) => self.hub.hear(rank, testimony),
            Duty::Obey(order) => self.hub.obey(order),
            Duty::Interrupt(cause) => self.hub.interrupt(cause),
            Duty::Adjourn => self.hub.adjourn(),
        }
        self.read_hub();
    }

    fn read_hub(&mut self) {
        while let Some(event) = self.hub.poll() {
            self.node.handle_hub(event, Instant::now());
        }
    }
}
