//! Packets through real sockets, with short writes, split reads and each way for a link to end.

use std::io::{Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use candor_datatype::Buffer;
use candor_settings::Settings;

use super::reader::{Reader, Stage};
use super::writer::{Spare, Writer};
use super::{Card, Identity, MAX_PAYLOAD, Name, Phase, Reach, Tcp, frame};
use crate::{Appetite, Blocked, Header, Peer, Receiver};

type Packet = (Header, Vec<u8>);

/// Keeps what arrives, and offers room for the packets of even kind.
#[derive(Default)]
struct Recorder {
    packets: Vec<Packet>,
    room: Option<Buffer>,
    in_place: usize,
}

impl Receiver for Recorder {
    fn receive(&mut self, _: Peer, header: Header, payload: &[u8]) -> Appetite {
        if let Some(room) = self.room.take() {
            assert_eq!(room.address(), Some(payload.as_ptr().cast_mut()));
            self.in_place += 1;
        }
        self.packets.push((header, payload.to_vec()));
        Appetite::More
    }

    fn room_for(&mut self, header: Header, len: usize) -> Option<Buffer> {
        self.room = header.kind.is_multiple_of(2).then(|| Buffer::scratch(len));
        self.room.clone()
    }
}

fn packets(count: usize, random: &mut fastrand::Rng) -> Vec<Packet> {
    let packet = |_| {
        let longest = [0, 40, 40, 40, 3000, 3000, 80_000, MAX_PAYLOAD][random.usize(..8)];
        let mut payload = vec![0; random.usize(longest / 2..=longest)];
        random.fill(&mut payload);
        (Header { kind: random.u8(..u8::MAX), words: [(); 3].map(|()| random.u64(..3)) }, payload)
    };
    (0..count).map(packet).collect()
}

fn socket_pair() -> (OwnedFd, UnixStream) {
    let (near, far) = UnixStream::pair().unwrap();
    [&near, &far].iter().for_each(|end| end.set_nonblocking(true).unwrap());
    rustix::net::sockopt::set_socket_send_buffer_size(&near, 8192).unwrap();
    (near.into(), far)
}

#[test]
fn packets_survive_short_writes_and_reads_that_end_anywhere() {
    for seed in 0..8 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let ((source, mut relay_in), (sink, mut relay_out)) = (socket_pair(), socket_pair());
        let (mut writer, mut spare, mut reader, mut stage) =
            (Writer::default(), Spare::default(), Reader::default(), Stage::new());
        let (sent, mut recorder) = (packets(60, random), Recorder::default());
        let mut unsent = sent.iter();
        while recorder.packets.len() < sent.len() {
            match (writer.unsent() < 5000).then(|| unsent.next()).flatten() {
                Some((header, payload)) if random.bool() => {
                    writer.push(*header, payload.len(), &mut spare).copy_from_slice(payload)
                }
                Some((header, payload)) => writer
                    .write(
                        &source,
                        [frame::encode_padded(*header, payload.len()).as_flattened(), payload],
                        &mut spare,
                    )
                    .unwrap(),
                None => writer.write(&source, [&[], &[]], &mut spare).unwrap(),
            }
            let mut piece = vec![0; [1, 7, 33, 9000][random.usize(..4)]];
            let count = relay_in.read(&mut piece).unwrap_or(0);
            relay_out.write_all(&piece[..count]).unwrap();
            let harvest = reader.read(&sink, 0, &mut stage, &mut recorder);
            assert!(harvest.end.is_none() && harvest.notes.iter().all(|note| *note == frame::Note::Filler));
            assert!(
                count + unsent.len() + writer.unsent() > 0 || recorder.packets == sent,
                "seed {seed} is stuck"
            );
        }
        assert!(recorder.packets == sent && recorder.in_place > 0, "seed {seed}");
    }
}

/// The two ranks of a job, on loopback.
fn job() -> [Tcp; 2] {
    let (cards, settings) = (Arc::new([const { OnceLock::<Card>::new() }; 2]), Settings::default());
    [0, 1].map(|rank| {
        let me =
            Identity { name: Name { job: 1, rank }, size: 2, host: format!("host{rank}"), secret: [1; 16] };
        let known = cards.clone();
        let directory = Box::new(move |rank| Ok(known[rank as usize].get().unwrap().clone()));
        let mut tcp = Tcp::new(me, directory, &settings).unwrap();
        cards[rank as usize].set(tcp.listen(Reach::Loopback, &settings).unwrap()).unwrap();
        tcp
    })
}

fn send(from: &mut Tcp, to: Peer, (header, payload): &Packet) -> Result<(), Blocked> {
    from.send_from(to, *header, &Buffer::holding(payload), 0, payload.len())
}

fn until(mut is_done: impl FnMut() -> bool) {
    let start = Instant::now();
    while !is_done() {
        assert!(start.elapsed() < Duration::from_secs(60), "it never happened");
        std::thread::sleep(Duration::from_micros(100));
    }
}

/// A job whose ranks have each had one packet from the other. Both called at once.
fn connected_job() -> ([Tcp; 2], Packet) {
    let ([mut a, mut b], mut recorder) = (job(), Recorder::default());
    let short = (Header { kind: 1, words: [1, 2, 3] }, vec![4; 8]);
    send(&mut a, 1, &short).and(send(&mut b, 0, &short)).unwrap();
    assert!(matches!(a.link_state(1).unwrap().phase, Phase::Connecting(..)));
    until(|| {
        a.poll(&mut recorder);
        b.poll(&mut recorder);
        recorder.packets.len() == 2
    });
    assert_eq!((a.traffic(), b.traffic()), ((1, 1), (1, 1)));
    ([a, b], short)
}

#[test]
fn the_first_packet_after_a_poll_goes_at_once_and_a_stream_is_batched() {
    let ([mut a, _b], short) = connected_job();
    let unsent_after_sending =
        |a: &mut Tcp| send(a, 1, &short).map(|()| a.links[&1].writer.unsent()).unwrap();
    a.poll(&mut Recorder::default());
    assert_eq!(unsent_after_sending(&mut a), 0);
    assert!((0..1000).any(|_| unsent_after_sending(&mut a) > 0));
    a.flush();
    assert!(a.is_drained());
}

#[test]
fn leaving_loses_nothing_though_the_peer_writes_to_the_closed_socket() {
    let ([mut a, mut b], short) = connected_job();
    let (sent, mut recorder) = (packets(200, &mut fastrand::Rng::with_seed(0)), Recorder::default());
    let mut unsent = sent.iter().peekable();
    until(|| {
        while unsent.next_if(|packet| send(&mut a, 1, packet).is_ok()).is_some() {}
        b.poll(&mut recorder);
        a.poll(&mut Recorder::default());
        unsent.peek().is_none() && a.is_drained() && recorder.packets.len() == sent.len()
    });
    (0..100).for_each(|_| send(&mut a, 1, &short).unwrap());
    a.leave();
    until(|| !a.poll(&mut Recorder::default()) && a.has_left());
    drop(a);
    for _ in 0..3 {
        send(&mut b, 0, &short).unwrap();
        b.flush();
    }
    until(|| !b.poll(&mut recorder) && b.link_state(0).unwrap().phase != Phase::Open);
    assert_eq!(b.link_state(0).unwrap().phase, Phase::Left);
    assert!(
        recorder.packets[..sent.len()] == sent && recorder.packets[sent.len()..] == vec![short.clone(); 100]
    );
    assert!(send(&mut b, 0, &short).is_ok() && b.is_drained() && b.failures.is_empty());
}

#[test]
fn an_end_without_a_goodbye_is_a_failure_that_names_both_hosts() {
    let ([a, mut b], short) = connected_job();
    drop(a);
    let mut failure = None;
    until(|| {
        b.poll(&mut Recorder::default());
        failure = b.take_failure();
        failure.is_some()
    });
    let report =
        "rank 0 cannot be reached: from host1 to host0, the process there ended without finalizing MPI";
    assert_eq!(failure.unwrap().to_string(), report);
    assert_eq!(send(&mut b, 0, &short), Err(Blocked::Lost));
}

#[test]
fn a_forgotten_peer_may_end_or_come_back() {
    let ([mut host, _], settings) = (job(), Settings::default());
    let short = (Header { kind: 1, words: [0; 3] }, Vec::new());
    for job in [2, 3] {
        let me = Identity { name: Name { job, rank: 0 }, size: 1, host: "guest".into(), secret: [2; 16] };
        let mut guest = Tcp::new(me, Box::new(|_| unreachable!()), &settings).unwrap();
        host.add_peer(2, guest.listen(Reach::Loopback, &settings).unwrap(), [2; 16]);
        guest.add_peer(1, host.listen(Reach::Loopback, &settings).unwrap(), [1; 16]);
        send(&mut host, 2, &short).unwrap();
        let mut recorder = Recorder::default();
        until(|| {
            host.poll(&mut recorder);
            guest.poll(&mut recorder);
            !recorder.packets.is_empty()
        });
        host.forget_peer(2);
        drop(guest);
        until(|| !host.poll(&mut recorder) && host.link_state(2).is_none());
        assert!(send(&mut host, 2, &short).is_ok() && host.is_drained() && host.failures.is_empty());
    }
}
