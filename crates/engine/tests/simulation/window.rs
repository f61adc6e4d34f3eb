//! A window as one rank's program sees it, on hosts that a seed deals out.
#![allow(unsafe_code, reason = "a window's memory is made from a raw address")]

use std::sync::Arc;

use candor_datatype::{Buffer, Op, Placement, Plain, Predefined};
use candor_engine::{
    Access, Action, Call, Completion, Controls, Engine, Group, Key, LockType, Neighbour, Rank, Reach, Shape,
    WORLD, WindowError, WindowWait,
};
use candor_os::{Mapping, Words};
use fastrand::Rng;

use crate::job::{Fabric, Job, pick};
use crate::member::Member;

/// The memory of one window on every rank. Those of one host are neighbours, who share locks and perhaps memory.
pub struct Site {
    pub shapes: Vec<Shape>,
    hosts: Vec<usize>,
    maps_others: bool,
    controls: Vec<Arc<Mapping>>,
    pub memories: Vec<Buffer>,
}

impl Site {
    /// All ranks on one host, on a few, or each on its own.
    pub fn new(job: &Job, shape: impl Fn(Rank) -> Shape) -> Self {
        let (random, size) = (&mut Rng::with_seed(job.seed.rotate_left(7)), job.size as usize);
        let hosts = pick(random, &[1, 2, 2, 3, size]);
        let hosts = (0..size).map(|rank| if hosts == size { rank } else { random.usize(..hosts) }).collect();
        Self { maps_others: random.bool(), ..Self::on(hosts, shape) }
    }

    pub fn on(hosts: Vec<usize>, shape: impl Fn(Rank) -> Shape) -> Self {
        let shapes: Vec<_> = (0..hosts.len() as Rank).map(shape).collect();
        let len = hosts.len() * Controls::BLOCK * size_of::<u64>();
        let map = |_| Arc::new(Mapping::new(Mapping::create_file(len).unwrap()).unwrap());
        let controls = (0..=*hosts.iter().max().unwrap()).map(map).collect();
        let memories = shapes.iter().map(|shape| Buffer::holding(&vec![0; shape.size])).collect();
        Self { shapes, hosts, maps_others: true, controls, memories }
    }

    pub async fn open<'a>(&self, member: &'a Member<'a>) -> Win<'a> {
        let host = self.hosts[member.rank as usize];
        let neighbour = |rank: usize| {
            let (memory, unit) = (&self.memories[rank], self.shapes[rank].unit);
            let len = if self.maps_others || rank == member.rank as usize { memory.len() } else { 0 };
            // SAFETY: the site outlives its job.
            let memory = unsafe { Plain::new(memory.address().unwrap(), len) };
            Neighbour { rank: rank as Rank, memory, unit, block: rank as u32 }
        };
        let neighbours: Vec<_> =
            (0..self.hosts.len()).filter(|&rank| self.hosts[rank] == host).map(neighbour).collect();
        let words = Words::mapped(self.controls[host].clone(), 0..self.hosts.len() * Controls::BLOCK);
        Win::new(
            member,
            Reach::Fixed { shapes: &self.shapes, neighbours, words, maps_others: self.maps_others },
        )
        .await
    }
}

pub struct Win<'a> {
    pub member: &'a Member<'a>,
    pub key: Key,
    comm: Key,
}

/// An access to a run of `len` bytes, which has no buffers yet.
pub fn access(
    call: Call,
    op: Op,
    element: Predefined,
    (target, displacement): (Rank, isize),
    len: usize,
) -> Access {
    let (action, placement) = (Action { call, op, element }, Placement::Run(len));
    Access { action, target, displacement, placement, len, data: Buffer::EMPTY, result: Buffer::EMPTY }
}

pub fn put(place: (Rank, isize), bytes: &[u8]) -> Access {
    Access {
        data: Buffer::holding(bytes),
        ..access(Call::Put, Op::Replace, Predefined::Byte, place, bytes.len())
    }
}

pub fn get(place: (Rank, isize), result: &Buffer) -> Access {
    Access { result: result.clone(), ..access(Call::Get, Op::NoOp, Predefined::Byte, place, result.len()) }
}

impl<'a> Win<'a> {
    async fn new(member: &'a Member<'a>, reach: Reach<'_>) -> Self {
        let comm = member.duplicate(WORLD).await;
        let key = member.engine().add_window(comm, reach).unwrap();
        member.barrier(comm).await;
        Self { member, key, comm }
    }

    pub async fn dynamic(member: &'a Member<'a>) -> Self {
        // SAFETY: only what the test attaches is accessed.
        Self::new(member, Reach::Dynamic(unsafe { Plain::new(std::ptr::null_mut(), isize::MAX as usize) }))
            .await
    }

    pub fn everyone(&self) -> Group {
        Group::range(0, self.member.size)
    }

    /// Runs a call to its end, and gives any access that a target has refused.
    pub async fn try_call<W: Into<Option<WindowWait>>>(
        &self,
        call: impl FnOnce(&mut Engine<Fabric>, Key) -> Result<W, WindowError>,
    ) -> Result<(), WindowError> {
        let wait = call(&mut self.member.engine(), self.key)?;
        if let Some(mut wait) = wait.into() {
            self.member.until(|engine| engine.advance_wait(&mut wait).then_some(())).await;
        }
        self.member.engine().window_mut(self.key).unwrap().take_refusal()
    }

    pub async fn call<W: Into<Option<WindowWait>>>(
        &self,
        call: impl FnOnce(&mut Engine<Fabric>, Key) -> Result<W, WindowError>,
    ) {
        self.try_call(call).await.unwrap();
    }

    fn issue_at_once(&self, access: &Access) -> Option<bool> {
        let Access { action, target, displacement, placement: Placement::Run(_), data, result, .. } = access
        else {
            return None;
        };
        // SAFETY: tests keep a result until it is complete, and the short cut keeps no data.
        let plain = |buffer: &Buffer| Some(unsafe { Plain::new(buffer.address()?, buffer.len()) });
        let (data, result) = plain(data).zip(plain(result)).filter(|_| !action.call.has_request())?;
        let mut engine = self.member.engine();
        let spot = engine.window_mut(self.key)?.spot(*target, *displacement, access.len);
        let is_done = spot.map(|spot| spot.perform(*action, &data, &result)).is_some();
        Some(is_done || engine.access_at_once(self.key, *action, (*target, *displacement), &data, result))
    }

    /// Starts an access, and waits for its request if it has one.
    pub async fn issue(&self, access: Access) {
        if self.member.own_random().bool() && self.issue_at_once(&access) == Some(true) {
            return;
        }
        let issued = self.member.engine().access(self.key, access).unwrap();
        if let Some(wait) = issued.wait {
            self.call(|_, _| Ok(wait)).await;
        }
        self.member.finish(issued.started).await;
    }

    pub async fn fence(&self) {
        self.call(|engine, key| engine.fence(key, true)).await;
        self.member.barrier(self.comm).await;
    }

    pub async fn lock(&self, rank: Rank, lock: LockType) {
        self.call(|engine, key| engine.lock(key, rank, Some(lock))).await;
    }

    pub async fn unlock(&self, rank: Rank) {
        self.call(|engine, key| engine.unlock(key, rank)).await;
    }

    pub async fn flush(&self, rank: Option<Rank>, completion: Completion) {
        let mut random = self.member.own_random();
        let briefly = |rank| self.member.engine().flush_briefly(self.key, rank, completion, || random.bool());
        if rank.is_some_and(briefly) {
            return;
        }
        self.call(|engine, key| engine.flush_window(key, rank, completion)).await;
    }

    /// Runs `accesses` in an epoch to all ranks, of the kind that all give. They are complete everywhere after it.
    pub async fn in_epoch(&self, kind: u8, accesses: impl Future<Output = ()>) {
        let (everyone, ranks) = (self.everyone(), 0..self.member.size);
        match kind % 4 {
            0 => {
                self.fence().await;
                accesses.await;
                return self.fence().await;
            }
            1 => {
                self.member.engine().post_window(self.key, &everyone, true).unwrap();
                self.call(|engine, key| engine.start_window(key, &everyone, true)).await;
                accesses.await;
                self.call(Engine::complete_window).await;
                return self.call(Engine::wait_window).await;
            }
            2 => {
                self.member.barrier(WORLD).await;
                for rank in ranks.clone() {
                    self.lock(rank, LockType::Shared).await;
                }
                accesses.await;
                for rank in ranks {
                    self.unlock(rank).await;
                }
            }
            _ => {
                self.member.barrier(WORLD).await;
                self.call(|engine, key| engine.lock_all(key, kind & 4 == 0)).await;
                accesses.await;
                self.call(Engine::unlock_all).await;
            }
        }
        self.member.barrier(WORLD).await;
    }

    pub async fn free(self) {
        self.member.engine().window(self.key).unwrap().require_idle().unwrap();
        self.member.barrier(self.comm).await;
        self.member.engine().remove_window(self.key);
        self.member.engine().free_comm(self.comm);
    }
}
