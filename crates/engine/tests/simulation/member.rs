//! One rank of a job, as its program sees it. Every `await` lets other ranks run.

use std::cell::{Cell, RefCell, RefMut};
use std::future::poll_fn;
use std::task::Poll;

use candor_datatype::Buffer;
use candor_engine::{
    Closing, Collective, Creation, Dispute, Engine, Key, Manner, Mode, Name, Pattern, Rank, Reduction,
    RequestState, Routine, Short, Started, Status, WORLD, Waiting,
};
use fastrand::Rng;

use crate::job::Fabric;
use crate::memory::with_plain;

/// How often a rank has got through by each short cut that has no counter.
#[derive(Default)]
pub struct ShortCuts {
    pub sends: Cell<u32>,
    pub receives: Cell<u32>,
    pub reaps: Cell<u32>,
}

pub struct Member<'a> {
    pub rank: Rank,
    pub size: u32,
    pub short_cuts: ShortCuts,
    seed: u64,
    engine: RefCell<Engine<Fabric>>,
    random: RefCell<Rng>,
    /// How often anything has happened in the whole job.
    moves: &'a Cell<u64>,
}

async fn end_turn() {
    let mut ended = false;
    poll_fn(|_| if std::mem::replace(&mut ended, true) { Poll::Ready(()) } else { Poll::Pending }).await;
}

impl<'a> Member<'a> {
    pub fn new(engine: Engine<Fabric>, seed: u64, moves: &'a Cell<u64>) -> Self {
        let world = engine.comm(WORLD).unwrap();
        let (rank, size) = (world.rank(), world.size());
        let random = Rng::with_seed(seed ^ u64::from(rank + 1) << 48).into();
        Self { rank, size, short_cuts: ShortCuts::default(), seed, engine: engine.into(), random, moves }
    }

    pub fn engine(&self) -> RefMut<'_, Engine<Fabric>> {
        self.engine.borrow_mut()
    }

    /// Numbers that are this rank's own.
    pub fn own_random(&self) -> Rng {
        self.random.borrow_mut().fork()
    }

    /// Numbers that are the same on every rank.
    pub fn shared_random(&self) -> Rng {
        Rng::with_seed(self.seed)
    }

    pub fn is_at_rest(&self) -> bool {
        let engine = self.engine();
        engine.awaited().is_empty()
            && (engine.unexpected_bytes(), engine.buffered_bytes(Default::default())) == (0, None)
    }

    fn progress(&self) {
        let mut engine = self.engine();
        let mut moved = engine.progress();
        if let Some(callback) = engine.take_callback() {
            callback.run();
            engine.finish_callback(callback);
            moved = true;
        }
        // In a real job only a long wait asks. Here any may, which shows that asking does no harm.
        if !moved && self.random.borrow_mut().u8(..64) == 0 {
            moved = engine.question_peers();
        }
        assert_eq!(engine.take_failure(), None);
        self.moves.set(self.moves.get() + u64::from(moved));
    }

    /// Makes progress until `test` gives something.
    pub async fn until<R>(&self, mut test: impl FnMut(&mut Engine<Fabric>) -> Option<R>) -> R {
        loop {
            if let Some(result) = test(&mut self.engine()) {
                self.moves.set(self.moves.get() + 1);
                return result;
            }
            self.progress();
            end_turn().await;
        }
    }

    /// Makes progress for so many turns.
    pub async fn poll_for(&self, turns: u32) {
        let mut left = 0..turns;
        self.until(|_| left.next().is_none().then_some(())).await;
    }

    /// Stays outside MPI for so many turns.
    pub async fn compute_for(&self, turns: u32) {
        for _ in 0..turns {
            end_turn().await;
        }
    }

    /// Goes straight on, or computes or polls for a little.
    pub async fn dawdle(&self) {
        let mut random = self.own_random();
        match random.u8(..8) {
            0 => self.compute_for(random.u32(..10)).await,
            1 | 2 => self.poll_for(random.u32(..5)).await,
            _ => {}
        }
    }

    pub fn is_complete(&self, request: Key) -> bool {
        self.engine().request_state(request) == Some(RequestState::Complete)
    }

    /// Whether this call tries its short cut first. As in real jobs, some ranks never do.
    fn is_hasty(&self) -> bool {
        !(self.seed + u64::from(self.rank)).is_multiple_of(4) && self.random.borrow_mut().u8(..4) != 0
    }

    pub async fn wait(&self, request: Key) -> Status {
        let is_hasty = self.is_hasty();
        self.until(|engine| {
            let is_complete = engine.request_state(request).unwrap() == RequestState::Complete;
            match is_hasty.then(|| engine.reap_success(request)) {
                Some(Ok(status)) => {
                    assert!(is_complete && engine.request_state(request).is_none());
                    self.short_cuts.reaps.update(|count| count + 1);
                    return Some(status);
                }
                Some(Err(is_pending)) => assert_ne!(is_pending, is_complete),
                None => {}
            }
            is_complete.then(|| engine.reap(request).status)
        })
        .await
    }

    pub async fn finish(&self, started: Started) -> Status {
        match started {
            Started::Done => Status::EMPTY,
            Started::Request(request) => self.wait(request).await,
        }
    }

    pub fn start_send(&self, comm: Key, dest: Rank, tag: u32, bytes: &[u8], mode: Mode) -> Started {
        self.start_sending(comm, dest, tag, Buffer::holding(bytes), mode)
    }

    pub fn start_sending(&self, comm: Key, dest: Rank, tag: u32, data: Buffer, mode: Mode) -> Started {
        let mut engine = self.engine();
        if mode == Mode::Standard
            && self.is_hasty()
            && with_plain(&data, |data| engine.send_at_once(comm, dest, tag, data)) == Some(true)
        {
            self.short_cuts.sends.update(|count| count + 1);
            return Started::Done;
        }
        engine.send(comm, dest, tag, data, mode).unwrap()
    }

    /// Starts a receive, which may be over at once as a blocking one can be.
    pub fn start_receive(&self, comm: Key, pattern: Pattern, room: Buffer) -> Key {
        let (mut engine, mut random) = (self.engine(), self.own_random());
        if self.is_hasty()
            && let Some(status) = engine.receive_at_once(comm, pattern, &room, || random.bool())
        {
            self.short_cuts.receives.update(|count| count + 1);
            return engine.completed_request(comm, status).unwrap();
        }
        engine.receive(comm, pattern, room).unwrap()
    }

    pub async fn send(&self, comm: Key, dest: Rank, tag: u32, bytes: &[u8]) {
        assert_eq!(self.finish(self.start_send(comm, dest, tag, bytes, Mode::Standard)).await, Status::EMPTY);
    }

    /// Receives a message that must be `bytes`.
    pub async fn expect(&self, comm: Key, source: Rank, tag: u32, bytes: &[u8]) {
        let room = Buffer::scratch(bytes.len());
        let request = self.start_receive(comm, Pattern { source, tag }, room.clone());
        assert_eq!(self.wait(request).await, Status { source, tag, len: bytes.len(), ..Status::EMPTY });
        assert!(room.to_vec() == bytes, "wrong data from rank {source} with tag {tag}");
    }

    /// Starts a collective as a nonblocking call does, or as a blocking one.
    pub fn start(&self, comm: Key, collective: Collective) -> Started {
        self.start_as(comm, collective.call(), collective)
    }

    pub fn start_as(&self, comm: Key, call: Routine, mut collective: Collective) -> Started {
        let mut random = self.own_random();
        let (blocks, mut linger) = (random.bool(), move || random.bool());
        if self.is_hasty() && self.collective_at_once(comm, &collective, &mut linger) == Some(true) {
            return Started::Done;
        }
        let waiting = if blocks { Waiting::Now(&mut linger) } else { Waiting::Later };
        self.engine().start_call(comm, Name(call, Manner::Blocking), &mut collective, waiting).unwrap()
    }

    fn collective_at_once(
        &self,
        comm: Key,
        collective: &Collective,
        linger: impl FnMut() -> bool,
    ) -> Option<bool> {
        let attempt = |short: Short| self.engine().collective_at_once(comm, Manner::Blocking, short, linger);
        let Collective::Allreduce { send, receive, reduction: Reduction::User(user) } = collective else {
            return Short::of(collective).map(attempt);
        };
        let size = self.engine().comm(comm).filter(|_| !send.is_empty())?.size() as usize;
        let (all, lower) = (Buffer::scratch(size * send.len()), (size - 1) * send.len());
        attempt(Short::Operands { send, all: &all }).then_some(())?;
        let last = all.slice(lower, send.len());
        user.apply_each(&all.slice(0, lower), &last);
        receive.copy_from(&last);
        Some(true)
    }

    pub async fn collective(&self, comm: Key, collective: Collective) -> Status {
        self.finish(self.start(comm, collective)).await
    }

    pub async fn barrier(&self, comm: Key) {
        assert_eq!(self.collective(comm, Collective::Barrier).await, Status::EMPTY);
    }

    /// Does what `MPI_Finalize` does, and gives what that finds.
    pub async fn close(&self) -> Option<Dispute> {
        let mut closing = Closing::new(&mut self.engine(), false).unwrap();
        loop {
            let Some(started) = closing.advance(&mut self.engine()).unwrap() else { return closing.finding };
            assert_eq!(self.finish(started).await, Status::EMPTY);
        }
    }

    pub async fn created(&self, creation: Creation) -> Option<Key> {
        assert_eq!(self.finish(creation.started).await, Status::EMPTY);
        creation.comm
    }

    pub async fn duplicate(&self, parent: Key) -> Key {
        let creation = self.engine().duplicate(parent, false).unwrap();
        self.created(creation).await.unwrap()
    }

    pub async fn split(&self, parent: Key, color: Option<u32>, key: i32) -> Option<Key> {
        let creation = self.engine().split(parent, color, key).unwrap();
        self.created(creation).await
    }

    /// This rank's place in `comm`, and its size.
    pub fn place(&self, comm: Key) -> (Rank, u32) {
        self.engine().comm(comm).map(|comm| (comm.rank(), comm.size())).unwrap()
    }
}
