//! Messages that wait for a receive.

use super::fifo::Fifo;
use super::lists::Lists;
use super::{Pattern, SCAN};
use crate::p2p::{MessageId, SendId};

#[derive(Default)]
pub(crate) struct Unexpected {
    queue: Fifo<(Pattern, MessageId)>,
    indexed: usize,
    /// Each message is listed under all four patterns that accept it.
    index: Option<Box<Lists<MessageId, 4>>>,
}

enum Place {
    Queue(usize),
    Index(u32),
}

impl Unexpected {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.queue.is_empty() && self.indexed == 0
    }

    pub fn push(&mut self, message: Pattern, id: MessageId) {
        self.queue.push((message, id));
    }

    /// The oldest message that `pattern` accepts.
    pub fn peek(&mut self, pattern: Pattern) -> Option<MessageId> {
        self.find(pattern).map(|(_, id)| id)
    }

    /// Takes the oldest message that `pattern` accepts.
    #[inline(always)]
    pub fn take(&mut self, pattern: Pattern) -> Option<MessageId> {
        if self.is_empty() { None } else { self.search(pattern) }
    }

    #[inline(never)]
    fn search(&mut self, pattern: Pattern) -> Option<MessageId> {
        let (place, id) = self.find(pattern)?;
        match place {
            Place::Queue(at) => self.queue.remove(at),
            Place::Index(node) => self.remove_node(node),
        }
        Some(id)
    }

    /// Removes the message with this source and tag that came of `send`. Not every message says which did.
    pub fn remove(
        &mut self,
        message: Pattern,
        send: SendId,
        send_of: impl Fn(MessageId) -> Option<SendId>,
    ) -> Option<MessageId> {
        let lists = self.index_all();
        let node = lists.find(message, send as u32, |id| send_of(id).map_or(u32::MAX, |send| send as u32))?;
        let id = lists.remove(node);
        self.indexed -= 1;
        Some(id)
    }

    fn remove_node(&mut self, node: u32) {
        self.index.as_mut().expect("the node is indexed").remove(node);
        self.indexed -= 1;
    }

    fn find(&mut self, pattern: Pattern) -> Option<(Place, MessageId)> {
        let in_index =
            |lists: &Lists<MessageId, 4>| lists.oldest(pattern).map(|(node, id)| (Place::Index(node), id));
        if self.indexed != 0
            && let Some(found) = self.index.as_deref().and_then(in_index)
        {
            return Some(found);
        }
        let found = self.queue.iter().take(SCAN).position(|&(message, _)| pattern.accepts(message));
        if found.is_some() || self.queue.len() <= SCAN {
            return found.map(|at| (Place::Queue(at), self.queue[at].1));
        }
        in_index(self.index_all())
    }

    fn index_all(&mut self) -> &mut Lists<MessageId, 4> {
        let lists = self.index.get_or_insert_default();
        self.indexed += self.queue.len();
        self.queue.drain().for_each(|(message, id)| lists.push(message.acceptors(), id));
        lists
    }
}
