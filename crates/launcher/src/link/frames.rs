//! Messages as bytes.
//!
//! An agent begins with a greeting, a line that every version of Candor can read. It comes after whatever the
//! login printed, and nothing is sent to the agent before it, so a start-up file cannot eat a message either.
//! Each message is then a zero byte, its length, its [`postcard`] form and its length again. Text has no zero
//! byte, so what a background job of the login prints between messages is skipped, and within one is noticed.

use crate::message::Message;

const MARK: &[u8] = b"\0candor agent ";
const VERSION: &str = env!("CARGO_PKG_VERSION");

pub fn greeting() -> Vec<u8> {
    [MARK, VERSION.as_bytes(), b"\n"].concat()
}

pub fn encode(message: &Message, bytes: &mut Vec<u8>) {
    bytes.extend([0; 5]);
    let start = bytes.len();
    *bytes = postcard::to_extend(message, std::mem::take(bytes)).expect("every message has a form");
    let length = ((bytes.len() - start) as u32).to_be_bytes();
    bytes[start - 4..start].copy_from_slice(&length);
    bytes.extend(length);
}

#[derive(Debug)]
pub enum Frame {
    /// Text that is no part of the conversation.
    Printed(Vec<u8>),
    Greeting,
    Message(Message),
}

/// Takes bytes that are cut anywhere.
pub struct Decoder {
    bytes: Vec<u8>,
    used: usize,
    awaits_greeting: bool,
}

impl Decoder {
    pub fn new(awaits_greeting: bool) -> Self {
        Self { bytes: Vec::new(), used: 0, awaits_greeting }
    }

    pub fn awaits_greeting(&self) -> bool {
        self.awaits_greeting
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.bytes.drain(..std::mem::take(&mut self.used));
        self.bytes.extend_from_slice(bytes);
    }

    /// The next whole frame. An error says why the other end cannot be understood.
    pub fn pop(&mut self) -> Result<Option<Frame>, String> {
        let bytes = &self.bytes[self.used..];
        let mark = if self.awaits_greeting { MARK } else { b"\0" };
        let may_be_mark = |&start: &usize| bytes[start..].iter().zip(mark).all(|(byte, mark)| byte == mark);
        let found = match (0..bytes.len()).find(may_be_mark).unwrap_or(bytes.len()) {
            0 if self.awaits_greeting => find_greeting(bytes),
            0 => find_message(bytes),
            printed => Ok(Some((Frame::Printed(bytes[..printed].into()), printed))),
        };
        let Some((frame, length)) = found? else { return Ok(None) };
        self.used += length;
        self.awaits_greeting &= !matches!(frame, Frame::Greeting);
        Ok(Some(frame))
    }
}

fn find_greeting(bytes: &[u8]) -> Result<Option<(Frame, usize)>, String> {
    let Some(end) = bytes.iter().position(|&byte| byte == b'\n') else { return Ok(None) };
    match &bytes[MARK.len()..end] {
        version if version == VERSION.as_bytes() => Ok(Some((Frame::Greeting, end + 1))),
        [.., b'\r'] => Err("the remote shell gave it a terminal, which garbles the link".into()),
        version => {
            Err(format!("it has Candor {}, but this host has Candor {VERSION}", version.escape_ascii()))
        }
    }
}

fn find_message(bytes: &[u8]) -> Result<Option<(Frame, usize)>, String> {
    let Some((&[_, ref length @ ..], rest)) = bytes.split_first_chunk::<5>() else { return Ok(None) };
    let Some((body, rest)) = rest.split_at_checked(u32::from_be_bytes(*length) as usize) else {
        return Ok(None);
    };
    match rest.first_chunk() {
        None => Ok(None),
        Some(again) if again != length => Err("something there printed into a message of its agent".into()),
        Some(_) => match postcard::from_bytes(body) {
            Ok(message) => Ok(Some((Frame::Message(message), body.len() + 9))),
            Err(error) => {
                Err(format!("its message cannot be read ({error}); is it another build of Candor?"))
            }
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn frames_survive_any_cut_and_any_banner() {
        let banner = b"Welcome\n\0candor \xff\0";
        let mut bytes = [&banner[..], &greeting()].concat();
        encode(&Message::Beat, &mut bytes);
        bytes.extend(b"You have mail\n");
        encode(&Message::Done, &mut bytes);
        for size in 1..=bytes.len() {
            let (mut decoder, mut printed, mut frames) = (Decoder::new(true), Vec::new(), Vec::new());
            for piece in bytes.chunks(size) {
                decoder.push(piece);
                while let Some(frame) = decoder.pop().unwrap() {
                    match frame {
                        Frame::Printed(text) => printed.extend(text),
                        frame => frames.push(frame),
                    }
                }
            }
            assert_eq!(printed, [&banner[..], b"You have mail\n"].concat());
            assert_eq!(format!("{frames:?}"), "[Greeting, Message(Beat), Message(Done)]");
        }
    }

    #[test]
    fn text_within_a_message_is_noticed() {
        let mut decoder = Decoder::new(false);
        let mut bytes = Vec::new();
        encode(&Message::Report(crate::message::Report::Note("a note".into())), &mut bytes);
        bytes.splice(10..10, *b"mail");
        decoder.push(&bytes);
        assert!(decoder.pop().is_err());
    }

    #[test]
    fn mutants_of_a_stream_are_used_up_or_refused() {
        let mut sample = [&b"Welcome\n"[..], &greeting()].concat();
        encode(&Message::Report(crate::message::Report::Note("a note".into())), &mut sample);
        encode(&Message::Done, &mut sample);
        for bytes in candor_fuzz::mutants(&[sample]) {
            let mut decoder = Decoder::new(true);
            decoder.push(&bytes);
            let frames = std::iter::from_fn(|| decoder.pop().ok()?).take(bytes.len() + 1);
            assert!(frames.count() <= bytes.len(), "{bytes:?}");
        }
    }
}
