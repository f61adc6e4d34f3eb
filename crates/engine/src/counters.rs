//! How often each protocol, algorithm and fallback has run.

candor_transport::counters! {
    /// A message went in one packet.
    WholeSend,
    /// A message went in fragments, ahead of its receive.
    EagerSend,
    /// Only a message's envelope went ahead of its receive.
    RendezvousSend,
    /// The adapter read a message straight from its sender's buffer.
    ZeroCopyReceive,
    /// A message that the adapter could have read was asked for in fragments.
    ZeroCopyDeclined,
    /// A piece of a message was read out of a process of this host, which was outside MPI.
    FetchedPiece,
    /// A message to this process was copied straight from its send to its receive.
    SelfCopy,
    /// A send had to wait for the transport.
    QueuedSend,
    /// A standard send completed by leaving a copy with the sender.
    HeldSend,
    /// A send was withdrawn from its receiver.
    RevokedSend,
    /// A message arrived before its receive.
    UnexpectedMessage,
    /// A message arrived before its communicator.
    EarlyMessage,
    /// A sender was told to keep its payloads.
    SenderPaused,
    /// An access to a window was done by its origin.
    DirectAccess,
    /// An access to a window was done by its target.
    ServedAccess,
    /// A put was done by the adapter.
    AdapterPut,
    /// A get was done by the adapter.
    AdapterGet,
    /// An atomic access was done by the adapter.
    AdapterAtomic,
    /// A short access was sent by its short cut.
    AccessAtOnce,
    /// A target was sent the layout of an access.
    DescribedAccess,
    /// An access was kept until its target's lock was granted.
    DeferredAccess,
    /// An access waited because too many to its target were under way.
    ThrottledAccess,
    /// A window's lock had to be queued for.
    ContendedLock,
    /// A communicator got slots.
    SlotsAttached,
    /// A communicator stayed on messages, since a member had no slot.
    SlotsRefused,
    /// A short collective was over through slots before it needed a plan.
    SlotAtOnce,
    /// A collective ran as one exchange through slots.
    SlotExchange,
    /// A reduction through slots was shared out among the ranks.
    SlotSharedReduction,
    /// A short collective through slots was combined at rank 0, which then posted the result.
    SlotRows,
    /// A collective was over through messages before it needed a request.
    MessagesAtOnce,
    /// A barrier ran by dissemination.
    DisseminationBarrier,
    /// A broadcast ran down a binomial tree.
    TreeBroadcast,
    /// A broadcast ran as a scatter and an allgather.
    ScatteredBroadcast,
    /// A gather or scatter ran straight between the root and each rank.
    RootedTransfer,
    /// A gather or scatter ran along a binomial tree.
    TreeTransfer,
    /// An allgather ran by Bruck's doubling.
    DoublingAllgather,
    /// An allgather ran round a ring.
    RingAllgather,
    /// An all-to-all ran pair by pair.
    PairwiseAlltoall,
    /// An all-to-all ran by Bruck's doubling.
    DoublingAlltoall,
    /// A neighbourhood collective ran.
    NeighborExchange,
    /// A reduction ran up a binomial tree.
    TreeReduce,
    /// An allreduce ran by recursive doubling.
    DoublingAllreduce,
    /// A reduction was shared out by recursive halving.
    HalvingReduction,
    /// A reduction was cut into segments.
    SegmentedReduction,
    /// A reduction was shared out pair by pair.
    PairwiseReduceScatter,
    /// An allreduce with a program's own operation was shared out, since all ranks' elements had one size.
    SharedUserReduction,
    /// A scan ran by recursive doubling.
    DoublingScan,
    /// A scan passed from each rank to the next.
    ChainScan,
    /// A collective ran within each host and among the hosts' leaders.
    AcrossHosts,
    /// A collective ran between the groups of an intercommunicator.
    BetweenGroups,
    /// A rank that held up a collective was asked whether it made the same call.
    Question,
    /// A communicator's ranks were found to disagree on a collective.
    Disagreement,
}
