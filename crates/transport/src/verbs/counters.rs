//! How often each of this transport's protocols and fallbacks has run.

crate::counters! {
    /// A reliable connection was opened.
    Connection,
    /// A queue pair was joined through rdma_cm.
    ManagedPair,
    /// A call through rdma_cm timed out or was reset, and the set-up began again.
    RepeatedCall,
    /// A connection got one more rail beside its first.
    ExtraRail,
    /// A rail to a peer failed its trial.
    FailedRail,
    /// A set-up began again with other ports, since no path worked.
    OtherPorts,
    /// A set-up began again with smaller packets.
    SmallerMtu,
    /// A peer was left to TCP.
    TcpFallback,
    /// A message was copied into its work request.
    InlineSend,
    /// A message went from a registered buffer.
    BufferedSend,
    /// A work request asked for no completion.
    UnsignalledSend,
    /// A packet joined others in one message.
    BatchedPacket,
    /// A message arrived in the shared receive queue.
    SharedReceive,
    /// A message arrived in its connection's own receive queue.
    OwnReceive,
    /// A packet was turned away for want of credit.
    CreditStall,
    /// A packet was turned away for want of a buffer or a place in a queue.
    QueueStall,
    /// A read was turned away until the packets before it were acknowledged, as Soft-RoCE needs.
    ReadStall,
    /// A message without packets gave credit, or told of sleeping or waking.
    Notice,
    /// A read followed the last packets of a quiet connection, so that their loss would show.
    Nudge,
    /// A message was written into its receiver's ring.
    RingWrite,
    /// A receiver that had stopped watching its ring was woken.
    RingWake,
    /// A datagram carried packets.
    Datagram,
    /// A datagram was sent again.
    Retransmission,
    /// Datagrams that got no answer were sent over TCP.
    Detour,
    /// A busy peer stayed on datagrams, since one of the two had all the connections that it may.
    RefusedConnection,
    /// The adapter read a peer's memory, for a message or a get.
    RemoteRead,
    /// The adapter wrote a peer's memory, for a put.
    RemoteWrite,
    /// The adapter updated a word of a peer's memory.
    RemoteAtomic,
    /// A piece of a read or a write took another rail than the packets.
    Stripe,
    /// A write was followed by a read, to learn that it had arrived.
    ConfirmedWrite,
    /// A short access was copied through a registered slot.
    StagedAccess,
    /// Memory was registered, and the registration kept.
    CachedRegistration,
    /// The same, for paging on demand.
    PagedRegistration,
    /// Memory was registered for one transfer.
    UncachedRegistration,
    /// A registration that was kept served again.
    ReusedRegistration,
    /// One was dropped, since its pages may have changed.
    StaleRegistration,
    /// One was dropped to make room.
    EvictedRegistration,
    /// A peer confirmed that none of its reads can still come, and keys that it had were withdrawn.
    Withdrawal,
    /// Memory could not be registered, or the limit on locked memory left no room for it.
    RefusedRegistration,
}
