//! A port's name: `candor:KEY:PORT@ADDRESS,ADDRESS`.

use std::fmt;
use std::net::IpAddr;

use crate::tcp::Secret;

/// It fits the 256 bytes that MPICH's ABI has for it.
const LONGEST: usize = 255;

/// Where a port is, and the key that opens it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PortName {
    pub(super) key: Secret,
    pub(super) number: u16,
    pub(super) addresses: Vec<IpAddr>,
}

impl PortName {
    /// It keeps as many of `addresses` as its text has room for.
    pub(super) fn new(key: Secret, number: u16, addresses: Vec<IpAddr>) -> Self {
        let mut name = Self { key, number, addresses };
        while name.to_string().len() > LONGEST {
            name.addresses.pop();
        }
        name
    }

    /// The name that `text` spells, give or take the white space that a file or a terminal adds.
    pub fn parse(text: &[u8]) -> Option<Self> {
        let (key, rest) = str::from_utf8(text).ok()?.trim().strip_prefix("candor:")?.split_once(':')?;
        let (number, addresses) = rest.split_once('@')?;
        Some(Self {
            key: u128::from_str_radix(key, 16).ok()?.to_be_bytes(),
            number: number.parse().ok()?,
            addresses: addresses
                .split_terminator(',')
                .map(|address| address.parse().ok())
                .collect::<Option<_>>()?,
        })
    }
}

impl fmt::Display for PortName {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let addresses: Vec<_> = self.addresses.iter().map(IpAddr::to_string).collect();
        write!(f, "candor:{:032x}:{}@{}", u128::from_be_bytes(self.key), self.number, addresses.join(","))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_fits_its_limit_and_reads_back() {
        for count in [0, 1, 16] {
            let name = PortName::new(
                [7; 16],
                40000,
                vec!["fd00:1111:2222:3333:4444:5555:6666:7777".parse().unwrap(); count],
            );
            assert!(name.to_string().len() <= LONGEST && name.addresses.len() == count.min(5));
            assert_eq!(PortName::parse(format!("{name}\n").as_bytes()), Some(name));
        }
        for text in ["", "otherhost:122", "candor:zz:1@", "candor:00:70000@", "candor:00:1@node"] {
            assert_eq!(PortName::parse(text.as_bytes()), None, "{text}");
        }
    }

    #[test]
    fn mutants_that_are_names_read_back_alike() {
        for text in candor_fuzz::mutants(&["candor:5f0c:40213@10.0.0.7,fd00::1"]) {
            if let Some(name) = PortName::parse(&text) {
                assert_eq!(PortName::parse(name.to_string().as_bytes()), Some(name));
            }
        }
    }
}
