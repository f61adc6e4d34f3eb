//! Takes spare PMI sockets from ranks whose wrappers have closed the first.

use std::io;

use candor_pmi::Stage;
use mio::Interest;

use super::{Agent, Source};

impl Agent<'_> {
    pub(super) fn take_spares(&mut self) -> io::Result<()> {
        while let Some((rank, socket)) = self.desk.take() {
            let place =
                self.node.host().and_then(|host| self.plan.layout.ranks_on(host).position(|own| own == rank));
            let Some(place) = place.filter(|&place| place < self.ranks.len()) else { continue };
            self.read_pmi(place);
            // A wrapper may run one program after another. Any other caller was started by the rank's MPI program.
            let stage = self.node.stage(place);
            if stage == Some(Stage::Absent)
                || stage == Some(Stage::Finalized) && self.on_spares.contains(&place)
            {
                Source::Rank(place).watch(&self.poll).add(&socket, Interest::READABLE)?;
                self.ranks[place].1 = socket;
                self.on_spares.insert(place);
            }
        }
        Ok(())
    }
}
