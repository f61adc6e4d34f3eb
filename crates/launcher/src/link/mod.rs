//! The connection between an agent and its parent: messages, and the standard streams among them. It never blocks.

mod flow;
mod frames;

use std::collections::BTreeMap;
use std::io::{self, PipeReader};
use std::os::fd::{AsFd, OwnedFd};

use mio::Interest;
use rustix::io::Errno;

pub use flow::Feed;
use flow::Tap;
use frames::Decoder;
pub use frames::Frame;

use crate::message::{Flow, Message, Stream};
use crate::wait::Watch;

pub struct Link {
    /// What to read and what to write, from [`Link::attach`] until [`Link::close`].
    channel: Option<(OwnedFd, OwnedFd)>,
    decoder: Decoder,
    outgoing: Outbox,
    taps: BTreeMap<Stream, Tap>,
    feeds: BTreeMap<Stream, Feed>,
}

/// Why nothing more will come.
pub enum End {
    Closed,
    Garbled(String),
}

impl Link {
    /// A link that keeps what is sent until the child has greeted.
    pub fn to_child() -> Self {
        Self::new(Decoder::new(true), Vec::new())
    }

    pub fn to_parent() -> Self {
        Self::new(Decoder::new(false), frames::greeting())
    }

    fn new(decoder: Decoder, bytes: Vec<u8>) -> Self {
        let outgoing = Outbox { bytes, sent: 0 };
        Self { channel: None, decoder, outgoing, taps: BTreeMap::new(), feeds: BTreeMap::new() }
    }

    pub fn attach(&mut self, reader: OwnedFd, writer: OwnedFd, watch: Watch) -> io::Result<()> {
        watch.add(&reader, Interest::READABLE)?;
        watch.add(&writer, Interest::WRITABLE)?;
        self.channel = Some((reader, writer));
        Ok(())
    }

    pub fn is_attached(&self) -> bool {
        self.channel.is_some()
    }

    /// Sends what comes out of `pipe` as `stream`.
    pub fn tap(&mut self, stream: Stream, pipe: PipeReader, watch: Watch) -> io::Result<()> {
        watch.add(&pipe, Interest::READABLE)?;
        self.taps.insert(stream, Tap::new(pipe));
        Ok(())
    }

    /// Gives a pipe out of which `stream` comes.
    pub fn feed(&mut self, stream: Stream, watch: Watch) -> io::Result<PipeReader> {
        let (reader, feed) = feed(watch)?;
        self.feeds.insert(stream, feed);
        Ok(reader)
    }

    /// Queues `message` for the next [`Self::flush`].
    pub fn send(&mut self, message: &Message) {
        frames::encode(message, &mut self.outgoing.bytes);
    }

    /// The next frame that has come, other than those of the streams.
    pub fn receive(&mut self) -> Result<Option<Frame>, End> {
        while let Some((reader, _)) = &self.channel {
            let end = match self.decoder.pop() {
                Ok(Some(Frame::Message(Message::Flow(stream, flow)))) => {
                    self.take_flow(stream, flow);
                    continue;
                }
                Ok(Some(frame)) => return Ok(Some(frame)),
                Ok(None) => {
                    match rustix::io::read(reader, &mut [std::mem::MaybeUninit::uninit(); 64 << 10]) {
                        Err(Errno::AGAIN) => break,
                        Ok(([], _)) | Err(_) => End::Closed,
                        Ok((bytes, _)) => {
                            self.decoder.push(bytes);
                            continue;
                        }
                    }
                }
                Err(reason) => End::Garbled(reason),
            };
            self.close();
            return Err(end);
        }
        Ok(None)
    }

    fn take_flow(&mut self, stream: Stream, flow: Flow) {
        match (flow, self.feeds.get_mut(&stream), self.taps.get_mut(&stream)) {
            (Flow::Data(bytes), Some(feed), _) => feed.push(&bytes),
            (Flow::End, Some(feed), _) => feed.end(),
            (Flow::Credit(count), _, Some(tap)) => tap.credit += count,
            (Flow::Refused, ..) => _ = self.taps.remove(&stream),
            // It crossed with the end of its stream.
            _ => {}
        }
    }

    /// Moves the streams on, and writes as much as the other end takes.
    pub fn flush(&mut self) {
        let outgoing = &mut self.outgoing.bytes;
        self.feeds.retain(|&stream, feed| {
            feed.write().into_iter().for_each(|flow| frames::encode(&Message::Flow(stream, flow), outgoing));
            !feed.is_spent()
        });
        let Some((_, writer)) = self.channel.as_ref().filter(|_| !self.decoder.awaits_greeting()) else {
            return;
        };
        self.taps.retain(|&stream, tap| {
            while let Some(flow) = tap.read() {
                let is_last = matches!(flow, Flow::End);
                frames::encode(&Message::Flow(stream, flow), outgoing);
                if is_last {
                    return false;
                }
            }
            true
        });
        // If the other end has gone, reading will tell, after its last words.
        let _ = self.outgoing.flush(writer);
    }

    /// Ends the connection. What has come of the streams is still passed on.
    pub fn close(&mut self) {
        (self.channel, self.outgoing) = (None, Outbox::default());
        self.taps.clear();
        self.feeds.values_mut().for_each(Feed::end);
    }

    /// Whether any stream is still being sent.
    pub fn is_sending(&self) -> bool {
        !self.taps.is_empty()
    }

    /// Whether any stream is still being received or passed on.
    pub fn is_receiving(&self) -> bool {
        !self.feeds.is_empty()
    }
}

/// A pipe whose writer never blocks.
pub fn feed(watch: Watch) -> io::Result<(PipeReader, Feed)> {
    let (reader, writer) = io::pipe()?;
    watch.add(&writer, Interest::WRITABLE)?;
    Ok((reader, Feed::new(writer)))
}

/// Bytes on their way into a descriptor that does not block.
#[derive(Default)]
struct Outbox {
    bytes: Vec<u8>,
    sent: usize,
}

impl Outbox {
    /// Writes what `sink` takes, and gives the number of bytes.
    fn flush(&mut self, sink: impl AsFd) -> io::Result<usize> {
        let before = self.sent;
        while self.sent < self.bytes.len() {
            match rustix::io::write(&sink, &self.bytes[self.sent..]) {
                Err(Errno::AGAIN) => break,
                written => self.sent += written?,
            }
        }
        let count = self.sent - before;
        // Moving the rest no more often than this keeps the cost linear.
        if self.sent >= self.bytes.len() / 2 {
            self.bytes.drain(..std::mem::take(&mut self.sent));
        }
        Ok(count)
    }
}
