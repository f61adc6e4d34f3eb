//! The three messages that open a connection.
//!
//! The listener speaks first, so a caller tells nothing to a stranger at a wrong address. Each end then proves
//! that it knows the listener's secret, with a keyed hash over a number that the other end chose.

use siphasher::sip128::SipHasher24;

use crate::tcp::card::{Name, Secret, take};

/// The last byte is the version of all that travels on a connection.
const MAGIC: [u8; 8] = *b"Candor\0\x01";

/// The longest name that Linux lets a host have.
const HOST_BYTES: usize = 64;

/// A number that is used once, and that nobody without the secret can foresee.
pub type Nonce = [u8; 16];

type Proof = [u8; 16];

pub fn hash(secret: &Secret, parts: &[&[u8]]) -> [u8; 16] {
    SipHasher24::new_with_key(secret).hash(&parts.concat()).as_bytes()
}

/// Takes the same time wherever the two differ.
pub fn is_same(a: Proof, b: Proof) -> bool {
    u128::from_le_bytes(a) ^ u128::from_le_bytes(b) == 0
}

/// The nonce of the process `name` for its connection `number`.
pub fn nonce(secret: &Secret, name: Name, number: u64) -> Nonce {
    hash(secret, &[b"n", &name.encode(), &number.to_le_bytes()])
}

/// What a listener says to whoever connects.
#[derive(Clone, Copy)]
pub struct Greeting {
    pub name: Name,
    pub nonce: Nonce,
}

impl Greeting {
    pub const BYTES: usize = MAGIC.len() + Name::BYTES + size_of::<Nonce>();

    pub fn encode(&self) -> Vec<u8> {
        [&MAGIC[..], &self.name.encode(), &self.nonce].concat()
    }

    /// Whether a greeting could start with `bytes`.
    pub fn may_start_with(bytes: &[u8]) -> bool {
        bytes.iter().zip(MAGIC).all(|(&byte, expected)| byte == expected)
    }

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let mut bytes = bytes.strip_prefix(&MAGIC)?;
        Some(Self { name: Name::take(&mut bytes)?, nonce: take(&mut bytes)? })
    }
}

/// How a caller that has found the right listener introduces itself.
pub struct Hello {
    pub name: Name,
    pub nonce: Nonce,
    pub host: String,
}

impl Hello {
    pub const BYTES: usize = Name::BYTES + size_of::<Nonce>() + HOST_BYTES + size_of::<Proof>();

    pub fn encode(&self, secret: &Secret, greeting: &Greeting) -> Vec<u8> {
        let mut bytes = [&self.name.encode()[..], &self.nonce, self.host.as_bytes()].concat();
        bytes.resize(Self::BYTES - size_of::<Proof>(), 0);
        bytes.extend(hash(secret, &[b"h", &greeting.encode(), &bytes]));
        bytes
    }

    /// Gives nothing unless the sender knew `secret` and was answering this very `greeting`.
    pub fn decode(bytes: &[u8], secret: &Secret, greeting: &Greeting) -> Option<Self> {
        let (mut body, proof) = bytes.split_last_chunk()?;
        if !is_same(*proof, hash(secret, &[b"h", &greeting.encode(), body])) {
            return None;
        }
        let (name, nonce) = (Name::take(&mut body)?, take(&mut body)?);
        Some(Self { name, nonce, host: String::from_utf8_lossy(body).trim_end_matches('\0').to_owned() })
    }
}

/// A listener's answer to a caller that knows the secret.
#[derive(Clone, Copy)]
pub enum Verdict {
    /// Packets follow, in both directions.
    Accepted,
    /// The two have another connection, or are about to.
    Crossed,
    /// The caller is not among the listener's peers.
    Unknown,
}

impl Verdict {
    pub const BYTES: usize = size_of::<Proof>();

    /// A verdict is nothing but its proof, which answers the nonce of a [`Hello`].
    pub fn encode(self, secret: &Secret, nonce: &Nonce) -> Proof {
        hash(secret, &[b"v", nonce, &[self as u8]])
    }

    pub fn decode(mut bytes: &[u8], secret: &Secret, nonce: &Nonce) -> Option<Self> {
        let proof = take(&mut bytes)?;
        [Self::Accepted, Self::Crossed, Self::Unknown]
            .into_iter()
            .find(|verdict| is_same(proof, verdict.encode(secret, nonce)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mutants_of_a_handshake_prove_nothing() {
        let (secret, name, nonce) = ([1; 16], Name { job: 7, rank: 3 }, [2; 16]);
        let greeting = Greeting { name, nonce };
        let hello = Hello { name, nonce, host: "node1".into() }.encode(&secret, &greeting);
        let verdict = Verdict::Accepted.encode(&secret, &nonce).to_vec();
        for bytes in candor_fuzz::mutants(&[&greeting.encode(), &hello, &verdict]) {
            assert!(Greeting::decode(&bytes).is_none_or(|greeting| bytes.starts_with(&greeting.encode())));
            assert_eq!(Hello::decode(&bytes, &secret, &greeting).is_some(), bytes == hello);
            assert_eq!(Verdict::decode(&bytes, &secret, &nonce).is_some(), bytes.starts_with(&verdict));
        }
    }
}
