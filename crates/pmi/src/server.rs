//! The launcher's end of PMI-1 and PMI-2, as a state machine: bytes go in, [`Event`]s come out.

use std::collections::{HashMap, VecDeque};

use crate::wire::{self, Fields, Reply, Request, Stream, Table, Version};
use crate::{Credentials, Error, Layout, credentials, layout, value};

/// What every host's server knows of the whole job.
#[derive(Clone, Debug, PartialEq)]
pub struct World {
    /// They are drawn once, for all hosts.
    pub credentials: Credentials,
    /// How many ranks each program has. Ranks are numbered through the programs in order.
    pub counts: Vec<usize>,
    /// Where the ranks are.
    pub layout: Layout,
    /// How many processes could usefully run, if not just the ranks.
    pub universe: Option<usize>,
}

/// How far a rank has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Stage {
    /// It has not called `MPI_Init`, and may not be an MPI program at all.
    #[default]
    Absent,
    /// It has called `MPI_Init`.
    Joined,
    /// It waits in a barrier for the other ranks.
    Waiting,
    /// It has called `MPI_Finalize`. A script may go on to run another MPI program, which joins again.
    Finalized,
}

/// Something that the owner of a [`Server`] must act on.
#[derive(Debug)]
#[expect(missing_docs, reason = "the variants' comments cover their fields")]
pub enum Event {
    /// Write `line` to the socket of `rank`.
    Send { rank: usize, line: String },
    /// Every rank of this server is in the barrier. Once the whole job is, [`Server::store`] what all hosts
    /// gave from [`Server::take_puts`], and call [`Server::release_barrier`].
    BarrierFull,
    /// `rank` asks for the job to end with `code`.
    Abort { rank: usize, code: i32 },
    /// `rank` broke the protocol, and will get no answer.
    Violation { rank: usize, error: Error },
}

#[derive(Default)]
struct Rank {
    world_rank: u32,
    appnum: usize,
    stage: Stage,
    /// How many programs have joined as this rank, as a wrapper may run one after another.
    programs: u64,
    version: Version,
    stream: Stream,
    /// What a threaded client of PMI-2 called its last request, for the answer to repeat.
    thread: Option<String>,
}

impl Rank {
    fn next_message(&mut self) -> Option<Result<String, Error>> {
        self.stream.pop(self.version).transpose()
    }

    fn send(&self, rank: usize, reply: Reply) -> Event {
        let mut text = reply.spell(self.version);
        text.extend(self.thread.iter().map(|thread| format!("thrid={thread};")));
        Event::Send { rank, line: self.version.frame(&text) }
    }
}

/// Serves the ranks of one host, which it numbers from 0 as [`Layout::local_rank`] does.
pub struct Server {
    credentials: Credentials,
    size: u32,
    universe: usize,
    ranks: Vec<Rank>,
    values: HashMap<String, String>,
    /// What the other hosts have not been told yet.
    puts: Vec<(String, String)>,
    host_values: HashMap<String, String>,
    /// The ranks that wait for each key to appear in `host_values`.
    awaited: HashMap<String, Vec<usize>>,
    waiting: usize,
    events: VecDeque<Event>,
}

impl Server {
    /// A server for the ranks that `world` has on `host`.
    pub fn for_host(world: &World, host: u32) -> Self {
        let ends = world.counts.iter().scan(0, |end, count| {
            *end += count;
            Some(*end)
        });
        let ends: Vec<usize> = ends.collect();
        let appnum = |rank| ends.partition_point(|&end| end <= rank as usize);
        let ranks = world.layout.ranks_on(host).map(|rank| Rank {
            world_rank: rank,
            appnum: appnum(rank),
            ..Rank::default()
        });
        // A layout that is too long for one word is left out, as Hydra does, and Candor reads it in pieces.
        let mapping = world.layout.to_string();
        let universe = world.universe.unwrap_or(world.layout.size() as usize);
        let values = value::split(credentials::KEY, 0, &world.credentials.to_bytes())
            .chain(value::split(layout::KEY, 0, mapping.as_bytes()))
            .chain(wire::field(&mapping, wire::MAX_VALUE).map(|word| (layout::KEY.into(), word.into())))
            .chain([(wire::UNIVERSE_KEY.into(), universe.to_string())])
            .collect();
        Self {
            credentials: world.credentials,
            size: world.layout.size(),
            universe,
            ranks: ranks.collect(),
            values,
            puts: Vec::new(),
            host_values: HashMap::new(),
            awaited: HashMap::new(),
            waiting: 0,
            events: VecDeque::new(),
        }
    }

    /// Takes bytes that `rank` sent, cut anywhere.
    pub fn receive(&mut self, rank: usize, bytes: &[u8]) {
        self.ranks[rank].stream.push(bytes);
        while let Some(line) = self.ranks[rank].next_message() {
            if let Err(error) = line.and_then(|line| self.answer(rank, &line)) {
                self.events.push_back(Event::Violation { rank, error });
            }
        }
    }

    /// The next thing to do.
    pub fn poll(&mut self) -> Option<Event> {
        self.events.pop_front()
    }

    /// The keys and values that this host's ranks have put since the last call.
    pub fn take_puts(&mut self) -> Vec<(String, String)> {
        std::mem::take(&mut self.puts)
    }

    /// Takes keys and values from the rest of the job. This host's own may be among them.
    pub fn store(&mut self, values: impl IntoIterator<Item = (String, String)>) {
        self.values.extend(values);
    }

    /// Lets the ranks out of a full barrier.
    pub fn release_barrier(&mut self) {
        self.waiting = 0;
        for rank in 0..self.ranks.len() {
            self.ranks[rank].stage = Stage::Joined;
            self.events.push_back(self.ranks[rank].send(rank, Reply::Barrier));
        }
    }

    /// How far `rank` has come.
    pub fn stage(&self, rank: usize) -> Stage {
        self.ranks[rank].stage
    }

    /// How many ranks wait in the barrier.
    pub fn waiting(&self) -> usize {
        self.waiting
    }

    fn answer(&mut self, rank: usize, text: &str) -> Result<(), Error> {
        let own = &mut self.ranks[rank];
        let fields = Fields { version: own.version, text };
        own.thread = fields.find("thrid").filter(|_| own.version == Version::Two).map(str::to_owned);
        let mut next_version = own.version;
        let job_name;
        let reply = match (Request::parse(fields)?, own.stage) {
            (Request::Abort { code }, _) => {
                self.events.push_back(Event::Abort { rank, code });
                return Ok(());
            }
            (Request::Init { version: version @ (1 | 2) }, Stage::Absent | Stage::Finalized) => {
                own.stage = Stage::Joined;
                own.programs += 1;
                next_version = if version == 1 { Version::One } else { Version::Two };
                Reply::Init(version)
            }
            (Request::Init { .. }, Stage::Absent | Stage::Finalized) => Reply::Refusal,
            (Request::Init { .. }, _) | (_, Stage::Absent | Stage::Waiting | Stage::Finalized) => {
                return Err(wire::unexpected(text));
            }
            (Request::Hello { .. }, _) => {
                Reply::Hello { rank: own.world_rank, size: self.size, appnum: own.appnum as i64 }
            }
            (Request::Maxes, _) => Reply::Maxes,
            (Request::Appnum, _) => Reply::Appnum(own.appnum as i64),
            (Request::UniverseSize, _) => Reply::UniverseSize(self.universe as i64),
            (Request::JobName, _) => {
                job_name = self.credentials.job_name(own.programs - 1);
                Reply::JobName(&job_name)
            }
            (Request::Put { table: table @ Table::Host, key, value, .. }, _) => {
                self.host_values.insert(key.to_owned(), value.to_owned());
                let waiters = self.awaited.remove(key).into_iter().flatten();
                self.events
                    .extend(waiters.map(|rank| self.ranks[rank].send(rank, Reply::Get(table, Some(value)))));
                Reply::Put(table)
            }
            (Request::Put { table, key, value, .. }, _) => {
                self.values.insert(key.to_owned(), value.to_owned());
                self.puts.push((key.to_owned(), value.to_owned()));
                Reply::Put(table)
            }
            (Request::Get { table: Table::Host, key, wait: true, .. }, _)
                if !self.host_values.contains_key(key) =>
            {
                self.awaited.entry(key.to_owned()).or_default().push(rank);
                return Ok(());
            }
            (Request::Get { table, key, .. }, _) => {
                let values = if table == Table::Host { &self.host_values } else { &self.values };
                Reply::Get(table, values.get(key).map(String::as_str))
            }
            (Request::Barrier, _) => {
                own.stage = Stage::Waiting;
                self.waiting += 1;
                self.events.extend((self.waiting == self.ranks.len()).then_some(Event::BarrierFull));
                return Ok(());
            }
            (Request::Finalize, _) => {
                own.stage = Stage::Finalized;
                next_version = Version::One;
                Reply::Finalize
            }
        };
        self.events.push_back(self.ranks[rank].send(rank, reply));
        self.ranks[rank].version = next_version;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn server(counts: &[usize]) -> Server {
        let layout = Layout::one_host(counts.iter().sum::<usize>() as u32);
        let credentials = Credentials::random().unwrap();
        Server::for_host(&World { credentials, counts: counts.into(), layout, universe: None }, 0)
    }

    fn send(server: &mut Server, rank: usize, request: Request) -> Option<Event> {
        let version = server.ranks[rank].version;
        server.receive(rank, version.frame(&request.spell(version)).as_bytes());
        server.poll()
    }

    #[test]
    fn a_barrier_fills_with_the_last_of_many_ranks() {
        const SIZE: usize = 100_000;
        let mut server = server(&[1, SIZE - 1]);
        for rank in 0..SIZE {
            send(&mut server, rank, Request::Init { version: 1 });
            let full = matches!(send(&mut server, rank, Request::Barrier), Some(Event::BarrierFull));
            assert_eq!(full, rank == SIZE - 1);
        }
        server.release_barrier();
        assert_eq!(std::iter::from_fn(|| server.poll()).count(), SIZE);
    }

    #[test]
    fn a_rank_cannot_enter_a_barrier_twice_or_before_it_joins() {
        let mut server = server(&[2]);
        assert!(matches!(send(&mut server, 0, Request::Barrier), Some(Event::Violation { rank: 0, .. })));
        send(&mut server, 1, Request::Init { version: 1 });
        send(&mut server, 1, Request::Barrier);
        assert!(matches!(send(&mut server, 1, Request::Barrier), Some(Event::Violation { rank: 1, .. })));
        assert_eq!(server.waiting(), 1);
    }

    #[test]
    fn a_thread_waits_for_a_value_of_its_host() {
        let mut server = server(&[2]);
        for rank in 0..2 {
            send(&mut server, rank, Request::Init { version: 2 });
        }
        server.receive(0, Version::Two.frame("cmd=info-getnodeattr;thrid=7;key=k;wait=TRUE;").as_bytes());
        assert!(server.poll().is_none());
        let put = Request::Put { table: Table::Host, job: "", key: "k", value: "v" };
        let Some(Event::Send { rank: 0, line }) = send(&mut server, 1, put) else { panic!("no answer") };
        assert!(line.ends_with(";found=TRUE;value=v;thrid=7;"), "{line}");
        assert!(server.take_puts().is_empty());
    }

    #[test]
    fn mutants_of_a_conversation_get_answers_or_are_violations() {
        let (table, job, key) = (Table::Job, "j", "k");
        let talk = [
            Request::JobName,
            Request::Put { table, job, key, value: "v" },
            Request::Get { table, job, key, wait: false },
            Request::Finalize,
        ];
        let samples = [(1, Version::One), (2, Version::Two)].map(|(number, version)| {
            let opening = Version::One.frame(&Request::Init { version: number }.spell(Version::One));
            talk.iter().fold(opening, |text, request| text + &version.frame(&request.spell(version)))
        });
        for bytes in candor_fuzz::mutants(&samples) {
            let mut server = server(&[1]);
            server.receive(0, &bytes);
            while let Some(event) = server.poll() {
                if let Event::Violation { error, .. } = event {
                    assert!(!error.to_string().contains(char::is_control), "{error:?}");
                }
            }
        }
    }
}
