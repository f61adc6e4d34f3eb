//! Takes a collective's steps with no operation and no request, for as long as each is over at once.

use std::collections::VecDeque;

use candor_transport::Transport;

use super::operation::Step;
use crate::comm::Channel;
use crate::p2p::Address;
use crate::{Engine, Key, Mode, NOBODY, Pattern};

impl<T: Transport> Engine<T> {
    /// Leaves the steps that it could not take. It waits for each receive in turn, so a round's sends come first.
    pub(super) fn hurry(
        &mut self,
        comm: Key,
        tag: u32,
        steps: &mut VecDeque<Step>,
        linger: &mut dyn FnMut() -> bool,
    ) {
        let channel = Channel::Collective;
        while let Some(step) = steps.front() {
            let is_taken = match *step {
                Step::Send(dest, ref data) => {
                    self.send_whole(Address { comm, channel, dest, tag }, data, Mode::Standard)
                }
                Step::Receive(source, ref room) => {
                    let (pattern, lengths) = (Pattern { source, tag }, room.len()..=room.len());
                    source == NOBODY
                        || self.receive_lone((comm, channel), pattern, room, lengths, &mut *linger).is_some()
                }
                Step::Copy { ref from, ref to } if from.len() == to.len() => {
                    to.copy_from(from);
                    true
                }
                Step::Wait => true,
                _ => false,
            };
            if !is_taken {
                return;
            }
            steps.pop_front();
        }
    }
}
