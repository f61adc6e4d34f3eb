//! Messages as bytes.
//!
//! An agent begins with a greeting, a line that every version of Candor can read. It comes after whatever the
//! login printed, and nothing is sent to the agent before it, so a start-up file cannot eat a message either.
//! Each message is then its length and its [`postcard`] form.

use crate::message::Message;

const MARK: &[u8] = b"\0candor agent ";
const VERSION: &str = env!("CARGO_PKG_VERSION");
/// Any four printable characters read as a greater length, so stray text is noticed at once.
const LONGEST: usize = 1 << 29;
/// How much of such text is shown.
const SAMPLE: usize = 60;

pub fn greeting() -> Vec<u8> {
    [MARK, VERSION.as_bytes(), b"\n"].concat()
}

pub fn encode(message: &Message, bytes: &mut Vec<u8>) {
    let start = bytes.len();
    bytes.extend([0; 4]);
    *bytes = postcard::to_extend(message, std::mem::take(bytes)).expect("every message has a form");
    let length = (bytes.len() - start - 4) as u32;
    bytes[start..start + 4].copy_from_slice(&length.to_be_bytes());
}

#[derive(Debug)]
pub enum Frame {
    /// Text that came before the greeting.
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
        let found = if self.awaits_greeting { find_greeting(bytes) } else { find_message(bytes) };
        let Some((frame, length)) = found? else { return Ok(None) };
        self.used += length;
        self.awaits_greeting &= !matches!(frame, Frame::Greeting);
        Ok(Some(frame))
    }
}

fn find_greeting(bytes: &[u8]) -> Result<Option<(Frame, usize)>, String> {
    let may_be_mark = |&start: &usize| bytes[start..].iter().zip(MARK).all(|(byte, mark)| byte == mark);
    let printed = (0..bytes.len()).find(may_be_mark).unwrap_or(bytes.len());
    if printed > 0 {
        return Ok(Some((Frame::Printed(bytes[..printed].into()), printed)));
    }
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
    let Some((&length, rest)) = bytes.split_first_chunk() else { return Ok(None) };
    let length = u32::from_be_bytes(length) as usize;
    if length >= LONGEST {
        let sample = bytes[..bytes.len().min(SAMPLE)].escape_ascii();
        return Err(format!("something there printed \"{sample}\" into the agent's link"));
    }
    match rest.get(..length).map(postcard::from_bytes) {
        None => Ok(None),
        Some(Ok(message)) => Ok(Some((Frame::Message(message), 4 + length))),
        Some(Err(error)) => {
            Err(format!("its message cannot be read ({error}); is it another build of Candor?"))
        }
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
            assert_eq!(printed, banner);
            assert_eq!(format!("{frames:?}"), "[Greeting, Message(Beat), Message(Done)]");
        }
    }

    #[test]
    fn text_among_the_messages_is_quoted() {
        let mut decoder = Decoder::new(false);
        decoder.push(b"You have mail\n");
        assert!(decoder.pop().unwrap_err().contains("You have mail"));
    }
}
