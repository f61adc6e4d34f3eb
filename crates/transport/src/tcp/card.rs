//! What one process must know of another in order to connect to it.

use std::net::{IpAddr, Ipv6Addr};

/// Whoever knows a job's secret may connect to its processes.
pub type Secret = [u8; 16];

/// A process, as every job names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Name {
    /// The identity of its job.
    pub job: u64,
    /// Its rank there.
    pub rank: u32,
}

impl Name {
    pub(super) const BYTES: usize = 12;

    pub(super) fn encode(self) -> Vec<u8> {
        [&self.job.to_le_bytes()[..], &self.rank.to_le_bytes()].concat()
    }

    pub(super) fn take(bytes: &mut &[u8]) -> Option<Self> {
        Some(Self { job: u64::from_le_bytes(take(bytes)?), rank: u32::from_le_bytes(take(bytes)?) })
    }
}

/// Takes `N` bytes from the front of `bytes`.
pub(crate) fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    let (front, rest) = bytes.split_first_chunk()?;
    *bytes = rest;
    Some(*front)
}

/// Where a process listens.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Card {
    /// Who it is.
    pub name: Name,
    /// Its host's name. This is for reports, and is never looked up.
    pub host: String,
    /// Its port, on every address.
    pub port: u16,
    /// Its host's addresses, best first, without loopback.
    pub addresses: Vec<IpAddr>,
}

impl Card {
    /// The card as bytes, which hold no secret.
    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = self.name.encode();
        bytes.extend(self.port.to_le_bytes());
        bytes.extend((self.addresses.len() as u16).to_le_bytes());
        bytes.extend(self.addresses.iter().flat_map(|address| match address {
            IpAddr::V4(address) => address.to_ipv6_mapped().octets(),
            IpAddr::V6(address) => address.octets(),
        }));
        bytes.extend(self.host.as_bytes());
        bytes
    }

    /// Undoes [`Card::encode`].
    pub fn decode(mut bytes: &[u8]) -> Option<Self> {
        let name = Name::take(&mut bytes)?;
        let (port, count) = (u16::from_le_bytes(take(&mut bytes)?), u16::from_le_bytes(take(&mut bytes)?));
        let addresses = (0..count).map(|_| Some(Ipv6Addr::from_octets(take(&mut bytes)?).to_canonical()));
        let addresses = addresses.collect::<Option<_>>()?;
        Some(Self { name, host: String::from_utf8(bytes.to_vec()).ok()?, port, addresses })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_card_survives_its_encoding_and_a_cut_one_is_refused() {
        let addresses = ["10.0.0.1", "fd00::1"].map(|text| text.parse().unwrap()).to_vec();
        let card = Card { name: Name { job: !7, rank: 3 }, host: "node1".into(), port: 40000, addresses };
        let bytes = card.encode();
        assert!((0..bytes.len() - card.host.len()).all(|len| Card::decode(&bytes[..len]).is_none()));
        assert_eq!(Card::decode(&bytes), Some(card));
    }

    #[test]
    fn mutants_that_are_cards_encode_to_themselves() {
        let addresses = vec!["10.0.0.1".parse().unwrap()];
        let card = Card { name: Name { job: 7, rank: 3 }, host: "node1".into(), port: 40000, addresses };
        for bytes in candor_fuzz::mutants(&[card.encode()]) {
            assert!(Card::decode(&bytes).is_none_or(|card| card.encode() == bytes), "{bytes:?}");
        }
    }
}
