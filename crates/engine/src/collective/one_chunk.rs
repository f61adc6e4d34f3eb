//! Collectives whose data fits one chunk of a slot, with no plan and no request.
//!
//! They post exactly what their [`Exchange`](super::exchange::Exchange) would. So other ranks may take either
//! way, and when one of these gives up, the exchange goes on from wherever it left the board.

use std::ops::Range;

use candor_datatype::{Buffer, Kernel, Operand};
use candor_transport::shm::{Board, Cut};

use super::slot_plan::{Flow, Planner};
use super::slot_tree::Seating;
use super::{Blocks, Collective, Place, Reduction};
use crate::Rank;

/// So many looks take about as long as making a request and reaping it.
const BRIEF_LOOKS: usize = 4;

/// How long a writer pauses between looks for room. Each takes a line from the reader that is making it.
const PAUSES_FOR_ROOM: usize = 16;

/// How long the last rank of a CPU to arrive keeps it, since the others there could only hand it back.
const LAST_RANKS_SPINS: usize = 128;

/// The [spins](OneChunk::spins) of an attempt.
#[inline(always)]
pub(super) fn spins(seating: Seating, flow: Flow, is_waiting: bool) -> usize {
    if seating == Seating::InTurns && flow == Flow::Mutual && is_waiting { LAST_RANKS_SPINS } else { 0 }
}

/// Lingers for a caller that goes on with other things.
#[inline(always)]
pub(super) fn briefly() -> impl FnMut() -> bool {
    let mut looks = 0..BRIEF_LOOKS;
    #[inline(always)]
    move || looks.next().inspect(|_| std::hint::spin_loop()).is_some()
}

/// An attempt, which looks again for late ranks while `linger` says so. Each method gives up with `None`.
pub(super) struct OneChunk<'a, F> {
    pub board: &'a mut Board,
    pub planner: Planner<'a>,
    pub linger: F,
    /// How often it may yet look again without lingering, which among ranks that take turns gives the CPU away.
    pub spins: usize,
}

impl<F: FnMut() -> bool> OneChunk<'_, F> {
    /// Tries a collective that slots [suit](Planner::suits), and of which nothing is posted yet.
    #[inline(always)]
    pub fn any(&mut self, collective: &Collective) -> Option<()> {
        let Place { rank, size } = self.planner.place;
        match *collective {
            Collective::Barrier => self.barrier(),
            Collective::Broadcast { ref data, root } => self.broadcast(data, root),
            Collective::Gather { ref send, receive: None, .. } => self.post(send),
            Collective::Gather { ref send, receive: Some(ref blocks), .. } => self.collect(send, 0, blocks),
            Collective::Allgather { ref send, ref receive } => {
                self.post(send)?;
                self.collect(send, 0, receive)
            }
            Collective::Scatter { send: None, ref receive, root, .. } => self.take(root, rank, receive),
            Collective::Scatter { send: Some(ref blocks), ref receive, .. } => {
                let (all, start, len) = blocks.locate(rank);
                (len == receive.len()).then_some(())?;
                self.post_split(blocks)?;
                receive.copy_range(0, all, start, len);
                Some(())
            }
            Collective::Alltoall { ref send, ref receive } => {
                let send = send.as_ref().unwrap_or(receive);
                self.post_split(send)?;
                self.collect(&send.block(rank), rank, receive)
            }
            Collective::Allreduce { ref send, ref receive, reduction: Reduction::BuiltIn(kernel) } => {
                send.address().and(receive.address())?;
                self.allreduce(send, receive, kernel)
            }
            // Planning the rest takes about as long as the operand travels.
            Collective::Allreduce { ref send, .. } => self.post(send).and(None),
            Collective::Reduce { ref send, ref receive, reduction: Reduction::BuiltIn(kernel), .. } => {
                (!self.planner.is_long(send.len())).then_some(())?;
                let Some(receive) = receive else { return self.post(send) };
                send.is_apart_from(receive).then_some(())?;
                self.fold(0..size, 0, Some(send), receive, kernel)
            }
            Collective::Scan { ref send, ref receive, inclusive, reduction: Reduction::BuiltIn(kernel) } => {
                let writers = 0..rank + u32::from(inclusive);
                (writers.is_empty() || send.is_apart_from(receive)).then_some(())?;
                if rank + 1 < size {
                    self.post(send)?;
                }
                if writers.is_empty() { Some(()) } else { self.fold(writers, 0, Some(send), receive, kernel) }
            }
            Collective::ReduceScatter { ref send, ref receive, reduction: Reduction::BuiltIn(kernel) } => {
                let own = send.block(rank);
                (own.len() == send.longest() && own.is_apart_from(receive)).then_some(())?;
                self.post_split(send)?;
                self.fold(0..size, rank, Some(&own), receive, kernel)
            }
            _ => None,
        }
    }

    #[inline(always)]
    pub fn barrier(&mut self) -> Option<()> {
        self.post(&Buffer::EMPTY)?;
        self.await_streams(0..self.planner.place.size, 0, |_| 0)
    }

    #[inline(always)]
    pub fn broadcast(&mut self, data: &Buffer, root: Rank) -> Option<()> {
        if root == self.planner.place.rank { self.post(data) } else { self.take(root, 0, data) }
    }

    /// Both buffers are runs of bytes.
    #[inline(always)]
    pub fn allreduce(&mut self, send: &Buffer, receive: &Buffer, kernel: Kernel) -> Option<()> {
        if self.planner.is_long(send.len()) {
            return None;
        }
        self.post(send)?;
        self.fold(0..self.planner.place.size, 0, send.is_apart_from(receive).then_some(send), receive, kernel)
    }

    #[inline(always)]
    fn cut(&self, len: usize, streams: u32) -> Option<Cut> {
        Some(self.planner.cut(len, streams, 1)).filter(|cut| cut.piece == cut.len)
    }

    #[inline(always)]
    fn post(&mut self, data: &Buffer) -> Option<()> {
        let cut = self.cut(data.len(), 1)?;
        loop {
            let posted = self.board.post(
                cut,
                #[inline(always)]
                |stores, chunk| data.read_with(stores, 0, chunk),
            );
            if posted.is_ok() || !(self.linger)() {
                return posted.ok();
            }
            (0..PAUSES_FOR_ROOM).for_each(|_| std::hint::spin_loop());
        }
    }

    fn post_split(&mut self, blocks: &Blocks) -> Option<()> {
        let Place { rank, size } = self.planner.place;
        let cut = self.cut(blocks.longest(), size)?;
        self.board.post(cut, |stores, chunk| blocks.deal(0..cut.piece, Some(rank), stores, chunk)).ok()
    }

    /// The `len` bytes of a stream in a post that has been awaited.
    #[inline(always)]
    fn posted(&self, writer: Rank, stream: Rank, len: usize) -> &[u8] {
        &self.board.peek(writer as usize).expect("it was seen").bytes[stream as usize * len..][..len]
    }

    #[inline(always)]
    fn take(&mut self, writer: Rank, stream: Rank, room: &Buffer) -> Option<()> {
        self.cut(room.len(), 1)?;
        self.await_post(writer, stream, room.len())?;
        room.write(0, self.posted(writer, stream, room.len()));
        Some(())
    }

    /// Gives every rank's `stream` its block.
    fn collect(&mut self, own: &Buffer, stream: Rank, blocks: &Blocks) -> Option<()> {
        let Place { rank, size } = self.planner.place;
        self.cut(blocks.longest(), 1)?;
        let (all, start, len) = blocks.locate(rank);
        (len == own.len()).then_some(())?;
        all.copy_range(start, own, 0, len);
        self.await_streams(0..size, stream, |writer| blocks.locate(writer).2)?;
        for writer in (0..size).filter(|&writer| writer != rank) {
            let (all, start, len) = blocks.locate(writer);
            all.write(start, self.posted(writer, stream, len));
        }
        Some(())
    }

    /// Gathers the operands of an allreduce with a program's own operation, end to end.
    #[inline(always)]
    pub fn operands(&mut self, send: &Buffer, all: &Buffer) -> Option<()> {
        self.planner.gathers_user_allreduce(send.len()).then_some(())?;
        self.post(send)?;
        self.collect(send, 0, &Blocks::Even { buffer: all.clone(), len: send.len() })
    }

    /// Reduces the `writers`' streams. With no `own` data, this rank's is read back from its post.
    #[inline(always)]
    fn fold(
        &mut self,
        writers: Range<Rank>,
        stream: Rank,
        own: Option<&Buffer>,
        out: &Buffer,
        kernel: Kernel,
    ) -> Option<()> {
        self.cut(out.len(), 1)?;
        self.await_streams(writers.clone(), stream, |_| out.len())?;
        let len = out.len();
        out.fold_run(0, len, kernel, Operands { attempt: self, writers, stream, own, len });
        Some(())
    }

    #[inline(always)]
    fn await_streams(
        &mut self,
        writers: Range<Rank>,
        stream: Rank,
        len: impl Fn(Rank) -> usize,
    ) -> Option<()> {
        let Place { rank, size } = self.planner.place;
        for writer in writers.clone() {
            if writer != rank {
                self.await_post(writer, stream, len(writer))?;
            }
        }
        if writers.end == size {
            self.board.prepare_next();
            self.board.note_all_reached(0);
        }
        Some(())
    }

    /// A post of another length is left to the exchange, which reports it.
    #[inline(always)]
    fn await_post(&mut self, writer: Rank, stream: Rank, len: usize) -> Option<()> {
        if self.planner.flow == Flow::OneWay {
            self.board.look_ahead(writer as usize);
        }
        loop {
            if let Some(chunk) = self.board.peek(writer as usize) {
                let has_stream = stream == 0 || (stream as usize + 1) * len <= chunk.bytes.len();
                return (chunk.len == len && chunk.piece == len && has_stream).then_some(());
            }
            if self.spins > 0 && self.board.is_last_on_cpu() {
                while self.spins > 0 && self.board.peek(writer as usize).is_none() {
                    self.spins -= 1;
                    std::hint::spin_loop();
                }
            } else if !(self.linger)() {
                return None;
            }
        }
    }
}

/// The operands of [`OneChunk::fold`]. The compiler leaves a `map` out of line, which costs an allreduce a tenth.
struct Operands<'a, F> {
    attempt: &'a OneChunk<'a, F>,
    writers: Range<Rank>,
    stream: Rank,
    own: Option<&'a Buffer>,
    len: usize,
}

impl<'a, F: FnMut() -> bool> Iterator for Operands<'a, F> {
    type Item = Operand<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Operand<'a>> {
        let writer = self.writers.next()?;
        Some(match self.own {
            Some(own) if writer == self.attempt.planner.place.rank => Operand::Buffer(own, 0),
            _ => Operand::Packed(self.attempt.posted(writer, self.stream, self.len)),
        })
    }
}
