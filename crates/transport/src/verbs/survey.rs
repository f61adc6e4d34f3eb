//! Finds the ports of this host that can carry traffic, and says what is wrong with the others.

use std::cmp::Reverse;
use std::net::IpAddr;
use std::{fmt, io};

use candor_ibverbs::{Device, Gid, GidKind, Listing, Port, PortState, cm};
use candor_os::net::{Interface, interfaces};
use candor_settings::{Adapters, Settings};
use rustix::process::{Resource, getrlimit};

use super::card::{Address, Outlet, Protocol};

/// More would only make every card longer.
const MOST_ADDRESSES: usize = 8;
const MOST_READS: u8 = 16;
/// The bit of a partition key that tells full members from limited ones.
const FULL_MEMBER: u16 = 0x8000;

/// A port that can carry traffic.
pub struct Usable {
    /// Its adapter.
    pub device: Device,
    /// Its state.
    pub port: Port,
    pub(super) outlet: Outlet,
    /// The index of the partition key.
    pub(super) partition: u16,
    /// Whether its connections are made through rdma_cm.
    pub(super) is_managed: bool,
}

impl fmt::Display for Usable {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}, {} Gb/s, MTU {}", self.outlet, self.port.speed, self.port.mtu)
    }
}

/// What a host has. Both lists are empty if it has no adapter.
#[derive(Default)]
pub struct Survey {
    /// Best first.
    pub usable: Vec<Usable>,
    /// Why each other port that the settings allow cannot be used, with the remedy.
    pub troubles: Vec<String>,
}

/// Looks at the adapters that `settings` allow. On a host with none, this opens no library.
pub fn survey(settings: &Settings) -> Survey {
    if candor_ibverbs::is_present() { Survey::of_library(settings) } else { Survey::default() }
}

/// Adds the remedy to an error that the limit on locked memory may have caused.
pub fn explain(error: &io::Error) -> String {
    use io::ErrorKind::{OutOfMemory, PermissionDenied};
    match getrlimit(Resource::Memlock).current {
        Some(limit) if matches!(error.kind(), OutOfMemory | PermissionDenied) => format!(
            "{error}; a process may lock only {} KiB of memory: raise `ulimit -l` where the ranks start \
             (memlock in limits.conf, or LimitMEMLOCK of sshd or the batch daemon)",
            limit >> 10
        ),
        _ => error.to_string(),
    }
}

impl Survey {
    pub(super) fn of_library(settings: &Settings) -> Self {
        let mut survey = Self::default();
        if let Err(error) = survey.look(settings) {
            survey.troubles.push(error.to_string());
        }
        survey
    }

    fn look(&mut self, settings: &Settings) -> io::Result<()> {
        let (all, interfaces) = (candor_ibverbs::list()?, interfaces()?);
        if all.is_empty() {
            let remedy = "install ibverbs-providers, load ib_uverbs, and give a container /dev/infiniband";
            return Err(io::Error::other(format!(
                "libibverbs can use none of the kernel's adapters: {remedy}"
            )));
        }
        let named: Vec<_> = settings.verbs_devices.split([',', ':']).map(str::trim).collect();
        let is_allowed = |listing: &&Listing| {
            (named == [""] || named.contains(&&*listing.name))
                && (!listing.is_iwarp || [Adapters::Any, Adapters::Iwarp].contains(&settings.verbs_adapters))
        };
        for listing in all.iter().filter(is_allowed) {
            if let Err(error) = self.look_at(listing, &interfaces, settings) {
                self.troubles.push(format!("{} cannot be opened: {}", listing.name, explain(&error)));
            }
        }
        if self.usable.is_empty() && self.troubles.is_empty() {
            let names: Vec<_> = all.iter().map(|listing| &*listing.name).collect();
            self.troubles.push(format!(
                "no port of {} fits CANDOR_VERBS_DEVICES, CANDOR_VERBS_PORT and CANDOR_VERBS_ADAPTERS: \
                 see `candor info` and `ibv_devinfo`",
                names.join(", ")
            ));
        }
        self.usable.sort_by_key(|usable| (usable.outlet.addresses[0].protocol, Reverse(usable.port.speed)));
        Ok(())
    }

    fn look_at(
        &mut self,
        listing: &Listing,
        interfaces: &[Interface],
        settings: &Settings,
    ) -> io::Result<()> {
        if !listing.has_connections {
            let remedy = "with CANDOR_TRANSPORT=shm,tcp it is not tried";
            return Err(io::Error::other(format!("it has no reliable connections; {remedy}")));
        }
        let device = if listing.is_iwarp { cm::open(listing) } else { Device::open(listing) }?;
        for number in
            (1..=device.limits().ports).filter(|&number| [0, number.into()].contains(&settings.verbs_port))
        {
            let port = device.port(number)?;
            let adapters = match (listing.is_iwarp, port.is_ethernet) {
                (true, _) => Adapters::Iwarp,
                (false, true) => Adapters::Roce,
                (false, false) => Adapters::InfiniBand,
            };
            if ![Adapters::Any, adapters].contains(&settings.verbs_adapters) {
                continue;
            }
            let is_managed = listing.is_iwarp || (port.is_ethernet && settings.verbs_cm);
            let device = if is_managed == listing.is_iwarp { device.clone() } else { cm::open(listing)? };
            let name = format!("{}:{number}", listing.name);
            match judge(device, port, is_managed, interfaces, settings) {
                Ok(usable) => self.usable.push(usable),
                Err(trouble) => self.troubles.push(format!("{name} {trouble}")),
            }
        }
        Ok(())
    }
}

fn judge(
    device: Device,
    port: Port,
    is_managed: bool,
    interfaces: &[Interface],
    settings: &Settings,
) -> Result<Usable, String> {
    match port.state {
        PortState::Down => Err("is down: check its cable and switch, and that its interface is up")?,
        PortState::Unmanaged => Err("has a link but is not active: start a subnet manager, such as opensm")?,
        PortState::Active => {}
    }
    let gids = device.gids(&port).map_err(|error| format!("does not tell its addresses: {error}"))?;
    let mut addresses = if device.is_iwarp() {
        iwarp_addresses(&gids, interfaces)
    } else {
        chosen(gids, settings.verbs_gid)?.iter().filter_map(|gid| address(gid, interfaces)).collect()
    };
    // rdma_cm could use a link-local address only together with its interface.
    addresses.retain(|address| !(is_managed && address.is_link_local()));
    // The table also has the addresses of other network namespaces.
    let is_own = |address: &Address| interfaces.iter().any(|own| own.address == address.ip);
    if addresses.iter().any(|address| is_own(address) && !address.is_link_local()) {
        addresses.retain(is_own);
    }
    // A port has one listener, and an iWARP adapter's serves one family.
    if device.is_iwarp() && addresses.iter().any(|address| address.ip.is_ipv4()) {
        addresses.retain(|address| address.ip.is_ipv4());
    }
    addresses.sort_by_key(|address| (address.is_link_local(), address.protocol, address.ip.is_ipv6()));
    addresses.truncate(MOST_ADDRESSES);
    if addresses.is_empty() {
        Err("has no address: give its interface an IP address")?;
    }
    let outlet = Outlet {
        name: format!("{}:{}", device.name(), port.number),
        addresses,
        lid: port.lid,
        needs_gid: port.is_ethernet || port.needs_gid,
        mtu: port.mtu,
        speed: port.speed,
        reads: device.limits().reads.min(MOST_READS),
        window: 0,
        listener: None,
        datagrams: None,
    };
    let wanted = settings.verbs_partition & !FULL_MEMBER;
    let partition = if wanted == 0 || port.is_ethernet {
        0
    } else {
        // Two limited members cannot talk to each other.
        let place = |wanted| device.partitions(&port).position(|key| key == wanted);
        place(wanted | FULL_MEMBER).or_else(|| place(wanted)).ok_or_else(|| {
            format!("is not in partition {wanted:#06x}: check CANDOR_VERBS_PKEY against the subnet manager's")
        })?
    };
    Ok(Usable { device, port, outlet, partition: partition as u16, is_managed })
}

fn chosen(gids: Vec<Gid>, index: Option<usize>) -> Result<Vec<Gid>, String> {
    let Some(index) = index else { return Ok(gids) };
    gids.iter().find(|gid| gid.index as usize == index).map(|&gid| vec![gid]).ok_or_else(|| {
        let all: Vec<_> =
            gids.iter().map(|gid| format!("{} ({})", gid.index, gid.address.to_canonical())).collect();
        format!(
            "has no GID {index}, only {}: unset CANDOR_VERBS_GID and MV2_DEFAULT_GID_INDEX",
            all.join(", ")
        )
    })
}

fn address(gid: &Gid, interfaces: &[Interface]) -> Option<Address> {
    let (protocol, ip) = match gid.kind {
        GidKind::InfiniBand => (Protocol::InfiniBand, gid.address.into()),
        GidKind::RoceV1 => (Protocol::RoceV1, gid.address.to_canonical()),
        GidKind::RoceV2 => (Protocol::RoceV2, gid.address.to_canonical()),
    };
    // An address whose interface is in another namespace tells nothing of its subnet.
    let unknown = if matches!(ip, IpAddr::V4(_)) { 32 } else { 64 };
    let prefix = interfaces.iter().find(|own| own.address == ip).map_or(unknown, |own| own.prefix as u8);
    Some(Address { protocol, index: gid.index.try_into().ok()?, ip, prefix })
}

/// An iWARP port's GID starts with the hardware address of its interface, which that interface's VLANs share.
fn iwarp_addresses(gids: &[Gid], interfaces: &[Interface]) -> Vec<Address> {
    let hardware = |gid: &Gid| gid.address.octets().map(|byte| format!("{byte:02x}"))[..6].join(":");
    let is_of_port = |interface: &&Interface| {
        let own = std::fs::read_to_string(format!("/sys/class/net/{}/address", interface.name));
        own.is_ok_and(|own| gids.iter().any(|gid| hardware(gid) == own.trim()))
    };
    let address = |own: &Interface| Address {
        protocol: Protocol::Iwarp,
        index: 0,
        ip: own.address,
        prefix: own.prefix as u8,
    };
    interfaces.iter().filter(is_of_port).map(address).collect()
}
