//! Puts one operation into words.

use crate::{Detail, Kind, Message, Operation, Party, Picture, Stage, text};

/// An operation by itself, such as `receive(source=0, tag=8, MPI_COMM_WORLD)`.
pub fn describe(operation: &Operation) -> String {
    with_peer(operation, None, operation.peer.map(party).as_deref())
}

pub(super) fn party(Party { rank, world, is_guest }: Party) -> String {
    match (is_guest, rank == world) {
        (true, _) => format!("{rank} [of another job]"),
        (false, true) => rank.to_string(),
        (false, false) => format!("{rank} [rank {world} of the job]"),
    }
}

/// An operation, as the arguments of `call` if there is one, and with `peer` for its other end.
pub(super) fn with_peer(operation: &Operation, call: Option<&str>, peer: Option<&str>) -> String {
    let comm = text::plain(&operation.comm.name);
    let (peer, len) = (peer.unwrap_or("MPI_ANY_SOURCE"), text::count(operation.len, "byte"));
    let tag = operation.tag.map_or("MPI_ANY_TAG".into(), |tag| tag.to_string());
    let (name, arguments) = match &operation.kind {
        Kind::Receive => ("receive", format!("source={peer}, tag={tag}, {comm}")),
        Kind::Probe => ("probe", format!("source={peer}, tag={tag}, {comm}")),
        Kind::Send => ("send", format!("{len}, dest={peer}, tag={tag}, {comm}")),
        Kind::SynchronousSend => ("synchronous send", format!("{len}, dest={peer}, tag={tag}, {comm}")),
        Kind::Collective { call: own, .. } if call.unwrap_or(own) == "MPI_Finalize" => {
            return "MPI_Finalize".into();
        }
        Kind::Collective { call: own, .. } if !call.unwrap_or(own).starts_with("MPI_") => return own.clone(),
        Kind::Collective { call: own, arguments, .. }
            if arguments.is_empty() || call.is_some_and(|call| call.trim_end_matches("_c") != own) =>
        {
            (own.as_str(), comm)
        }
        Kind::Collective { call, arguments, .. } => (call.as_str(), format!("{arguments}, {comm}")),
        Kind::Other(words) => {
            return call.map_or(text::plain(words), |call| format!("{call}, for {}", text::plain(words)));
        }
    };
    format!("{}({arguments})", call.unwrap_or(name))
}

impl Operation {
    pub(super) fn is_send(&self) -> bool {
        matches!(self.kind, Kind::Send | Kind::SynchronousSend)
    }

    pub(super) fn is_unmatched_receive(&self) -> bool {
        matches!(self.kind, Kind::Receive | Kind::Probe) && self.stage == Stage::Unstarted
    }

    /// Whether this and `other`, which is at rank `peer`, may be the two ends of one message of `rank`.
    fn faces(&self, rank: u32, other: &Self) -> bool {
        other.comm.context == self.comm.context
            && (self.is_send() && other.kind == Kind::Receive
                || self.kind == Kind::Receive && other.is_send())
            && other.peer.is_none_or(|peer| peer.world == rank)
            && (self.tag.is_none() || other.tag.is_none() || self.tag == other.tag)
    }
}

/// Where both ends of a message of `rank` stand in their protocol.
pub(super) fn stages(picture: &Picture, rank: u32, operation: &Operation) -> Option<String> {
    let own = stage(operation)?;
    let Some(other) = operation.peer.and_then(|peer| picture.detail(peer.world)) else {
        return Some(own.into());
    };
    let theirs = match other.pending.iter().find(|theirs| operation.faces(rank, theirs)) {
        Some(theirs) if theirs.is_send() => format!("the send {}", stage(theirs)?),
        Some(theirs) => format!("the receive {}", stage(theirs)?),
        None if other.unlisted > 0 => return Some(own.into()),
        None if !operation.is_send() => "no send for it is under way".into(),
        None if has_arrived(other, rank, operation) => "it has arrived and matches no receive".into(),
        None => "no receive for it is under way".into(),
    };
    Some(format!("{own}; at the other end, {theirs}"))
}

fn has_arrived(receiver: &Detail, sender: u32, send: &Operation) -> bool {
    receiver.unmatched.iter().any(|Message { comm, source, tag, .. }| {
        (comm.context, source.world, Some(*tag)) == (send.comm.context, sender, send.tag)
    })
}

fn stage(operation: &Operation) -> Option<&'static str> {
    Some(match (operation.is_send(), &operation.kind, operation.stage) {
        (true, _, Stage::Unstarted) => "waits for room on the way",
        (true, _, Stage::Announced) => "is announced and not accepted",
        (true, _, Stage::Moving) => "is accepted and has data left to send",
        (_, Kind::Receive, Stage::Unstarted) => "has matched no message",
        (_, Kind::Receive, _) => "is matched and waits for data",
        _ => return None,
    })
}
