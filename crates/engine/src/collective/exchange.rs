//! One pass of data through a communicator's slots: some ranks post, and some read what those posted.
//!
//! Every collective that uses slots is one or two of these. Data moves chunk by chunk, so readers copy out
//! while writers copy in. A rank reads a chunk only after posting its own, which makes in-place forms safe.

use std::ops::Range;

use candor_datatype::{Buffer, Kernel, Operand};
use candor_transport::shm::{Board, Cut};

use super::Blocks;
use super::writers::Writers;
use crate::{ANY, Outcome, Rank, Status};

/// How many chunks a rank posts ahead of the one that it reads, unless it has nothing to read.
const LEAD: usize = 2;

/// What this rank contributes.
pub(super) enum Source {
    /// The same for every reader.
    Whole(Buffer),
    /// A block for each reader.
    Split(Blocks),
}

/// What this rank does with the writers' data.
pub(super) enum Sink {
    /// Reads nothing.
    Nothing,
    /// Only waits for the writers.
    Arrival,
    /// Takes the one writer's.
    One(Buffer),
    /// Gives each writer a block.
    Each(Blocks),
    /// Reduces them in rank order, so that every reader gets the same bits.
    Fold(Buffer, Kernel),
}

pub(super) struct Exchange {
    me: Rank,
    source: Source,
    cut: Cut,
    /// How many chunks this rank posts.
    chunks: usize,
    sink: Sink,
    writers: Writers,
    /// Where the reading starts. A rank that starts with itself copies its own block while the others' are on their way.
    first_read: u32,
    /// Its end shows that every member has reached the operation that was so many before it.
    all_reached: Option<u8>,
    /// Whether this rank's own part is read back from its slot, because the result may overwrite the source.
    reads_own_post: bool,
    /// How much of its own block this rank has copied, and how much it must.
    own: Range<usize>,
    /// How many writers have been dealt with in the current chunk.
    writers_done: u32,
    /// Whether one of those has a further chunk.
    more: bool,
    reading: bool,
    pub status: Status,
}

impl Source {
    /// The buffer that holds what `reader` gets, where that starts, and its length.
    #[inline(always)]
    fn locate(&self, reader: Rank) -> (&Buffer, usize, usize) {
        match self {
            Self::Whole(buffer) => (buffer, 0, buffer.len()),
            Self::Split(blocks) => blocks.locate(reader),
        }
    }
}

/// How much of a stream of `len` bytes is in the piece at `offset`.
#[inline(always)]
fn part(len: usize, offset: usize, piece: usize) -> usize {
    len.saturating_sub(offset).min(piece)
}

impl Exchange {
    /// `cut` describes the writers' streams, and `others_read` says whether anyone else wants this rank's.
    #[inline(always)]
    pub fn new(me: Rank, source: Source, cut: Cut, others_read: bool, writers: Writers, sink: Sink) -> Self {
        let own_place = writers.place_of(me);
        let reads_own_post = match (&sink, own_place) {
            (Sink::Fold(out, _), Some(place)) => {
                let (buffer, start, len) = source.locate(me);
                let own = if start == 0 && len == buffer.len() { buffer } else { &buffer.slice(start, len) };
                let is_early_alias = place < 2 && own.address().is_some() && own.is_alias_of(out);
                !(own.is_apart_from(out) || is_early_alias)
            }
            _ => false,
        };
        let chunks = match others_read || reads_own_post {
            false => 0,
            true if cut.len <= cut.piece => 1,
            true => cut.len.div_ceil(cut.piece),
        };
        let copies_own = own_place.is_some() && matches!(sink, Sink::One(_) | Sink::Each(_));
        let reading = !(matches!(sink, Sink::Nothing) || copies_own && writers.count == 1);
        let mut exchange = Self {
            me,
            source,
            cut,
            chunks,
            sink,
            writers,
            first_read: own_place.unwrap_or(0),
            all_reached: None,
            reads_own_post,
            own: 0..0,
            writers_done: 0,
            more: false,
            reading,
            status: Status::EMPTY,
        };
        if copies_own && let Some((_, _, room)) = exchange.room(me) {
            let len = exchange.source.locate(me).2;
            exchange.own.end = len.min(room);
            if len != room {
                exchange.wrong_length(me, len, room);
            }
        }
        exchange
    }

    /// Notes that when it ends, every member must have reached the exchange that was `earlier` before it.
    #[inline(always)]
    pub fn after_all_reached(mut self, earlier: u8) -> Self {
        self.all_reached = Some(earlier);
        self
    }

    /// Changes whenever [`Exchange::advance`] gets anywhere.
    #[inline(always)]
    pub fn position(&self, board: &Board) -> (usize, usize, u32) {
        (board.chunks_posted(), board.chunks_read(), self.writers_done)
    }

    /// Goes as far as it can. Unless that is the end, it names the member that it waits for.
    #[inline(always)]
    pub fn advance(&mut self, board: &mut Board) -> Result<(), usize> {
        loop {
            let outcome = self.trade(board);
            if self.own.is_empty() {
                return outcome;
            } else if outcome.is_ok() {
                self.place_own(self.own.end);
                return outcome;
            }
            // Nobody waits for the copying of this rank's own block, so it fills the time that others take.
            self.place_own(self.own.start + self.cut.piece);
        }
    }

    #[inline(always)]
    fn trade(&mut self, board: &mut Board) -> Result<(), usize> {
        loop {
            let due = if self.reading { self.chunks.min(board.chunks_read() + LEAD) } else { self.chunks };
            let mut wanted = board.chunks_posted() < due;
            let mut blocked = None;
            if !wanted && self.reading {
                match self.read(board) {
                    Ok(()) => {
                        self.writers_done = 0;
                        self.reading = std::mem::take(&mut self.more);
                        if self.reading {
                            board.next_chunk();
                        }
                        continue;
                    }
                    Err(member) => (wanted, blocked) = (board.chunks_posted() < self.chunks, Some(member)),
                }
            }
            if !wanted {
                blocked.map_or(Ok(()), Err)?;
                if let Some(earlier) = self.all_reached {
                    board.prepare_next();
                    board.note_all_reached(earlier.into());
                }
                board.finish();
                return Ok(());
            }
            if !self.reading && self.chunks > 1 && !board.has_stopped_reading() {
                board.stop_reading();
            }
            self.post(board).map_err(|slowest| blocked.unwrap_or(slowest))?;
        }
    }

    #[inline(always)]
    fn post(&self, board: &mut Board) -> Result<(), usize> {
        let piece = self.cut.piece;
        let offset = board.chunks_posted() * piece;
        board.post(
            self.cut,
            #[inline(always)]
            |stores, chunk| match &self.source {
                Source::Whole(buffer) => {
                    buffer.read_with(stores, offset, &mut chunk[..part(buffer.len(), offset, piece)])
                }
                Source::Split(blocks) => blocks.deal(
                    offset..offset + piece,
                    (!self.reads_own_post).then_some(self.me),
                    stores,
                    chunk,
                ),
            },
        )
    }

    /// Deals with the current chunk of every writer.
    #[inline(always)]
    fn read(&mut self, board: &Board) -> Result<(), usize> {
        let count = self.writers.count;
        while self.writers_done < count {
            let turn = self.first_read + self.writers_done;
            let writer = self.writers.at(if turn < count { turn } else { turn - count });
            if writer == self.me {
                self.place_own((board.chunks_read() + 1) * self.cut.piece)
            } else {
                self.take(board, writer)?
            }
            self.writers_done += 1;
        }
        if let Sink::Fold(out, kernel) = &self.sink {
            self.more = self.status.outcome == Outcome::Done && self.fold(board, out, *kernel);
        }
        Ok(())
    }

    /// Where a writer's data goes, if it is only copied.
    #[inline(always)]
    fn room(&self, writer: Rank) -> Option<(&Buffer, usize, usize)> {
        match &self.sink {
            Sink::One(buffer) => Some((buffer, 0, buffer.len())),
            Sink::Each(blocks) => Some(blocks.locate(writer)),
            Sink::Nothing | Sink::Arrival | Sink::Fold(..) => None,
        }
    }

    /// Where this rank's stream starts in a chunk.
    #[inline(always)]
    fn stream_start(&self, piece: usize) -> usize {
        if matches!(self.source, Source::Split(_)) { self.me as usize * piece } else { 0 }
    }

    /// Copies this rank's own block, up to `end`.
    #[inline(always)]
    fn place_own(&mut self, end: usize) {
        let (offset, end) = (self.own.start, end.min(self.own.end));
        if offset < end
            && let Some((out, to, _)) = self.room(self.me)
        {
            let (source, from, _) = self.source.locate(self.me);
            out.copy_range(to + offset, source, from + offset, end - offset);
            self.own.start = end;
        }
    }

    #[inline(always)]
    fn take(&mut self, board: &Board, writer: Rank) -> Result<(), usize> {
        let chunk = board.peek(writer as usize).ok_or(writer as usize)?;
        if let Some((out, to, room)) = self.room(writer) {
            let (offset, fits) = (board.chunks_read() * chunk.piece, chunk.len.min(room));
            if offset < fits {
                let start = self.stream_start(chunk.piece);
                match chunk.bytes.get(start..start + part(fits, offset, chunk.piece)) {
                    Some(bytes) => out.write(to + offset, bytes),
                    // The writer is in some other collective.
                    None => self.wrong_length(writer, chunk.len, room),
                }
            }
            self.more |= offset + chunk.piece < fits;
            if chunk.len != room {
                self.wrong_length(writer, chunk.len, room);
            }
        } else if matches!(self.sink, Sink::Fold(..))
            && (chunk.len, chunk.piece) != (self.cut.len, self.cut.piece)
        {
            self.wrong_length(writer, chunk.len, self.cut.len);
        }
        Ok(())
    }

    /// Reduces the current chunk, which every writer has posted, and says whether another follows.
    #[inline(always)]
    fn fold(&self, board: &Board, out: &Buffer, kernel: Kernel) -> bool {
        let piece = self.cut.piece;
        let offset = board.chunks_read() * piece;
        let operands = self.writers.all().map(
            #[inline(always)]
            |writer| {
                if writer == self.me && !self.reads_own_post {
                    let (source, start, _) = self.source.locate(writer);
                    return Operand::Buffer(source, start + offset);
                }
                let chunk = board.peek(writer as usize).expect("the chunk was seen");
                Operand::Packed(&chunk.bytes[self.stream_start(piece)..])
            },
        );
        out.fold(offset, part(out.len(), offset, piece), kernel, operands);
        offset + piece < out.len()
    }

    #[inline(always)]
    fn wrong_length(&mut self, source: Rank, sent: usize, len: usize) {
        keep_worse(&mut self.status, Status { source, tag: ANY, len, outcome: Outcome::WrongLength(sent) });
    }

    /// The members whose current chunk it has yet to see.
    pub fn late_writers(&self, board: &Board) -> impl Iterator<Item = usize> {
        let writers = self.writers.all().filter(|&writer| self.reading && writer != self.me);
        writers.map(|writer| writer as usize).filter(|&writer| board.peek(writer).is_none())
    }
}

/// Keeps the first block that was too long, or else the first that was too short.
#[cold]
pub(super) fn keep_worse(kept: &mut Status, fault: Status) {
    let gravity = |status: &Status| match status.outcome {
        Outcome::Done => 0,
        Outcome::WrongLength(sent) if sent <= status.len => 1,
        _ => 2,
    };
    if gravity(&fault) > gravity(kept) {
        *kept = fault;
    }
}
