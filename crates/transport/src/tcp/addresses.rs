//! Which addresses a host offers, and in what order a caller tries those of another.
//!
//! Addresses come from the interfaces alone, so it does not matter what a host's name maps to.

use std::cmp::Reverse;
use std::io;
use std::net::{IpAddr, Ipv4Addr};

use candor_os::net::{Interface, interfaces};
use candor_settings::Settings;

/// More than this many addresses would only make a failure slower and its report longer.
const MOST_OFFERED: usize = 16;

/// The addresses at which other hosts may reach this one, best first.
pub fn addresses(settings: &Settings) -> io::Result<Vec<IpAddr>> {
    offered(&interfaces()?, &settings.tcp_interface)
}

/// Those of `own` that `choice` names, in its order; or with no choice all, the fastest interface first.
pub(super) fn offered(own: &[Interface], choice: &str) -> io::Result<Vec<IpAddr>> {
    let words: Vec<_> = choice.split(',').map(str::trim).filter(|word| !word.is_empty()).collect();
    let place = |interface: &Interface| words.iter().position(|word| is_named(interface, word));
    let mut chosen: Vec<_> = own.iter().filter(|own| words.is_empty() || place(own).is_some()).collect();
    if chosen.is_empty() && !words.is_empty() {
        let all: Vec<_> =
            own.iter().map(|own| format!("{} ({}/{})", own.name, own.address, own.prefix)).collect();
        return Err(io::Error::other(format!(
            "CANDOR_TCP_INTERFACE is {choice:?}, which matches none of this host's interfaces: {}",
            all.join(", ")
        )));
    }
    chosen.retain(|interface| match interface.address {
        IpAddr::V4(address) => !address.is_loopback(),
        // A link-local address means nothing without the caller's own interface.
        IpAddr::V6(address) => !address.is_loopback() && !address.is_unicast_link_local(),
    });
    chosen.sort_by_cached_key(|interface| (place(interface), Reverse(interface.speed())));
    Ok(chosen.iter().take(MOST_OFFERED).map(|interface| interface.address).collect())
}

/// Whether `word` is the interface's name, or a network such as `10.1.0.0/16` that holds its address.
fn is_named(interface: &Interface, word: &str) -> bool {
    let network =
        word.split_once('/').and_then(|(start, prefix)| start.parse().ok().zip(prefix.parse().ok()));
    network.map_or(interface.name == word, |(start, prefix)| share_prefix(start, interface.address, prefix))
}

pub(crate) fn share_prefix(a: IpAddr, b: IpAddr, prefix: u32) -> bool {
    match (a, b) {
        (IpAddr::V4(a), IpAddr::V4(b)) => (a.to_bits() ^ b.to_bits()).leading_zeros() >= prefix,
        (IpAddr::V6(a), IpAddr::V6(b)) => (a.to_bits() ^ b.to_bits()).leading_zeros() >= prefix,
        _ => false,
    }
}

/// What a caller makes of a peer's addresses.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Candidates {
    /// Those worth trying, in order.
    pub usable: Vec<IpAddr>,
    /// Those that the caller's host has too, such as a container bridge's.
    pub mirrored: Vec<IpAddr>,
}

/// Puts first what has `worked` before, and then what lies on one of the caller's `own` networks.
pub(super) fn candidates(
    offered: &[IpAddr],
    own: &[Interface],
    worked: impl Fn(IpAddr) -> bool,
) -> Candidates {
    let (mirrored, mut usable): (Vec<_>, Vec<_>) =
        offered.iter().partition(|&&address| own.iter().any(|own| own.address == address));
    if usable.is_empty() {
        // As far as anyone can tell, the peer is on this machine.
        usable.push(Ipv4Addr::LOCALHOST.into());
    }
    let is_near = |address| own.iter().any(|own| share_prefix(own.address, address, own.prefix));
    usable.sort_by_key(|&address| (!worked(address), !is_near(address)));
    Candidates { usable, mirrored }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn list(text: &str) -> Vec<IpAddr> {
        text.split_whitespace().map(|word| word.parse().unwrap()).collect()
    }

    fn own() -> Vec<Interface> {
        let names = [("lo", 8), ("bridge", 16), ("slow", 24), ("slow", 64), ("fast", 64)];
        let addresses = list("127.0.0.1 172.17.0.1 10.0.0.1 fe80::1 fd00::1");
        let interface =
            |((name, prefix), address): ((&str, _), _)| Interface { name: name.into(), address, prefix };
        names.into_iter().zip(addresses).map(interface).collect()
    }

    #[test]
    fn a_host_offers_what_others_could_use_or_what_was_chosen() {
        assert_eq!(offered(&own(), "").unwrap(), list("172.17.0.1 10.0.0.1 fd00::1"));
        assert_eq!(offered(&own(), "fast, absent,10.0.0.0/8").unwrap(), list("fd00::1 10.0.0.1"));
        assert_eq!(offered(&own(), "lo").unwrap(), list(""));
        let error = offered(&own(), "ib0").unwrap_err().to_string();
        assert!(error.contains("\"ib0\"") && error.contains("slow (10.0.0.1/24)"), "{error}");
    }

    #[test]
    fn a_caller_skips_its_own_addresses_and_prefers_its_own_networks() {
        let theirs = list("172.17.0.1 192.168.0.2 10.0.0.2 fd00::2");
        let usable = list("10.0.0.2 fd00::2 192.168.0.2");
        assert_eq!(
            candidates(&theirs, &own(), |_| false),
            Candidates { usable, mirrored: list("172.17.0.1") }
        );
        assert_eq!(candidates(&theirs, &own(), |address| address == theirs[1]).usable[0], theirs[1]);
        assert_eq!(candidates(&list("10.0.0.1"), &own(), |_| false).usable, list("127.0.0.1"));
    }
}
