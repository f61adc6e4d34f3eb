//! Clients in threads, against the servers of a job's hosts.

use std::io::{Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::sync::Mutex;
use std::time::Duration;

use super::*;
use crate::environment::{Address, Socket};
use crate::wire::Version;
use crate::{Event, Server, Stage, World};

/// A launcher, which as a stranger hides its job's name and layout.
struct Hosts {
    world: World,
    servers: Vec<Server>,
    sockets: Vec<UnixStream>,
    is_stranger: bool,
    full: usize,
    replies: usize,
}

impl Hosts {
    fn receive(&mut self, rank: u32, bytes: &[u8]) {
        let layout = &self.world.layout;
        self.servers[layout.host_of(rank) as usize].receive(layout.local_rank(rank) as usize, bytes);
        while let Some((host, event)) =
            (0..).zip(&mut self.servers).find_map(|(host, s)| Some((host, s.poll()?)))
        {
            match event {
                Event::Send { rank, mut line } => {
                    if self.is_stranger {
                        line = line.replace("=candor-", "=slurm--").replace("(vector", "(secret");
                    }
                    let rank = layout.ranks_on(host).nth(rank).unwrap();
                    self.sockets[rank as usize].write_all(line.as_bytes()).unwrap();
                    self.replies += 1;
                }
                Event::BarrierFull => self.full += 1,
                other => panic!("{other:?}"),
            }
            if self.full == self.servers.len() {
                self.full = 0;
                let puts: Vec<_> = self.servers.iter_mut().flat_map(Server::take_puts).collect();
                for server in &mut self.servers {
                    server.store(puts.clone());
                    server.release_barrier();
                }
            }
        }
    }
}

/// Runs `body` as each rank of `layout`, and gives the number of round trips that all made.
fn run(
    layout: &Layout,
    version: Version,
    is_stranger: bool,
    body: impl Fn(&mut Client, &World) + Sync,
) -> usize {
    let (size, credentials) = (layout.size(), Credentials::random().unwrap());
    let world =
        World { credentials, counts: vec![1, size as usize - 1], layout: layout.clone(), universe: Some(99) };
    let servers = (0..layout.hosts()).map(|host| Server::for_host(&world, host)).collect();
    let (ours, theirs): (Vec<_>, Vec<_>) = (0..size).map(|_| UnixStream::pair().unwrap()).unzip();
    let sockets = theirs.iter().map(|socket| socket.try_clone().unwrap()).collect();
    let hosts =
        Mutex::new(Hosts { world: world.clone(), servers, sockets, is_stranger, full: 0, replies: 0 });
    std::thread::scope(|scope| {
        for (rank, (ours, mut theirs)) in (0..).zip(ours.into_iter().zip(theirs)) {
            let (hosts, world, body) = (&hosts, &world, &body);
            scope.spawn(move || {
                let mut chunk = [0; 100];
                while let Ok(count @ 1..) = theirs.read(&mut chunk) {
                    hosts.lock().unwrap().receive(rank, &chunk[..count]);
                }
            });
            scope.spawn(move || {
                ours.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
                let address = Address::Descriptor { descriptor: 0, rank, size };
                let ranks_on_host = Some(layout.count_on(layout.host_of(rank)));
                let launcher = Socket { address, version, job: None, ranks_on_host };
                let mut client = Client::new(socket::Link::greet(ours.into(), &launcher).unwrap());
                body(&mut client, world);
                client.finalize().unwrap();
            });
        }
    });
    let hosts = hosts.into_inner().unwrap();
    assert!(hosts.servers.iter().all(|server| server.stage(0) == Stage::Finalized));
    hosts.replies
}

#[test]
fn values_cross_hosts_in_both_versions() {
    for version in [Version::One, Version::Two] {
        run(&Layout::from_hosts([0, 1, 0, 2, 1]), version, false, |client, world| {
            assert_eq!(client.agree_on_identity().unwrap(), world.credentials.identity());
            assert_eq!(client.credentials().unwrap(), world.credentials);
            assert_eq!(client.layout().unwrap(), world.layout);
            assert_eq!(client.appnum().unwrap(), Some(client.rank().min(1) as usize));
            assert_eq!(client.universe_size().unwrap(), Some(99));
            client.put("address", &[client.rank() as u8; 2000]).unwrap();
            client.fence().unwrap();
            for rank in 0..client.size() {
                assert_eq!(client.get(rank, "address").unwrap(), [rank as u8; 2000]);
            }
            assert!(client.get(0, "other").unwrap_err().to_string().contains("other"));
        });
    }
}

#[test]
fn a_rank_of_a_job_on_one_host_makes_four_round_trips() {
    let round_trips = run(&Layout::one_host(2), Version::One, false, |client, _| {
        client.agree_on_identity().unwrap();
        client.layout().unwrap();
        client.meet().unwrap();
    });
    assert_eq!(round_trips, 2 * 4);
}

#[test]
fn a_layout_that_is_too_long_for_a_word_comes_in_pieces() {
    let layout = Layout::from_hosts((0..200u32).map(|rank| rank.wrapping_mul(rank * 2_654_435) >> 27));
    assert!(layout.to_string().len() > wire::MAX_VALUE);
    run(&layout, Version::One, false, |client, world| assert_eq!(client.layout().unwrap(), world.layout));
}

#[test]
fn under_another_launcher_ranks_draw_their_identity_and_compare_host_names() {
    let identities = Mutex::new(Vec::new());
    run(&Layout::from_hosts([0, 1, 1]), Version::Two, true, |client, world| {
        let identity = client.agree_on_identity().unwrap();
        assert_ne!(identity, world.credentials.identity());
        identities.lock().unwrap().push(identity);
        assert_eq!(client.layout().unwrap(), Layout::one_host(3));
    });
    assert!(identities.into_inner().unwrap().windows(2).all(|pair| pair[0] == pair[1]));
}

#[test]
fn a_lost_launcher_is_an_error() {
    let (ours, _) = UnixStream::pair().unwrap();
    let address = Address::Descriptor { descriptor: 0, rank: 0, size: 1 };
    let launcher = Socket { address, version: Version::One, job: None, ranks_on_host: None };
    assert!(matches!(socket::Link::greet(ours.into(), &launcher), Err(Error::Closed)));
}

#[test]
fn only_a_socket_is_adopted() {
    let file = std::fs::File::open("/dev/null").unwrap();
    for descriptor in [file.as_raw_fd(), 1 << 20] {
        assert!(matches!(socket::adopt(descriptor), Err(Error::NotASocket(_))));
    }
}
