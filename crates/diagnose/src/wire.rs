//! Messages on a stream of bytes: each is its length, and then its [`postcard`] form.

use std::io;

use serde::Serialize;
use serde::de::DeserializeOwned;

/// The bytes that carry `message`.
pub fn encode(message: &impl Serialize) -> Vec<u8> {
    let mut bytes = postcard::to_extend(message, vec![0; 4]).expect("every message has a form");
    let len = (bytes.len() - 4) as u32;
    bytes[..4].copy_from_slice(&len.to_be_bytes());
    bytes
}

/// Takes bytes that are cut anywhere.
#[derive(Default)]
pub struct Decoder {
    bytes: Vec<u8>,
    used: usize,
}

impl Decoder {
    /// Adds what has arrived.
    pub fn push(&mut self, bytes: &[u8]) {
        self.bytes.drain(..std::mem::take(&mut self.used));
        self.bytes.extend_from_slice(bytes);
    }

    /// How many bytes belong to no whole message yet.
    pub fn backlog(&self) -> usize {
        self.bytes.len() - self.used
    }

    /// The next whole message.
    pub fn pop<T: DeserializeOwned>(&mut self) -> io::Result<Option<T>> {
        let Some((&len, rest)) = self.bytes[self.used..].split_first_chunk() else { return Ok(None) };
        let Some(body) = rest.get(..u32::from_be_bytes(len) as usize) else { return Ok(None) };
        self.used += 4 + body.len();
        postcard::from_bytes(body).map(Some).map_err(|error| io::Error::other(error.to_string()))
    }

    /// Reads until a message is whole. Gives none at the end of the stream.
    pub fn read<T: DeserializeOwned>(&mut self, mut stream: impl io::Read) -> io::Result<Option<T>> {
        let mut chunk = [0; 4096];
        loop {
            if let Some(message) = self.pop()? {
                return Ok(Some(message));
            }
            match stream.read(&mut chunk) {
                Ok(0) => return Ok(None),
                Ok(len) => self.push(&chunk[..len]),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
    }
}
