/* The barrier, and the collectives that only move data. A row's size is that of one block. */
#include "forms.h"

/* Whom a rank has blocks for, or gets blocks from. */
enum peers { ROOT, EVERYONE, NEIGHBOURS };

struct collective {
    call *call;
    enum peers senders, receivers;
    /* Whether each receiver gets the same block, or one of its own. */
    enum { SAME, PERSONAL } blocks;
};

/* The ranks that each block of `out` goes to and of `in` comes from, unless that is the root. */
static int degree, *destinations, *sources;
/* The arguments of the v and w forms. */
static int *counts, *starts;
static MPI_Aint *wide_starts;
static MPI_Datatype *types;

#define OUT work->out, work->size, MPI_BYTE
#define IN work->in, work->size, MPI_BYTE
#define OUT_V work->out, counts, starts, MPI_BYTE
#define IN_V work->in, counts, starts, MPI_BYTE

CALL(barrier, Barrier, Ibarrier, work->comm)
CALL(bcast, Bcast, Ibcast, OUT, root, work->comm)
CALL(gather, Gather, Igather, OUT, IN, root, work->comm)
CALL(gatherv, Gatherv, Igatherv, OUT, IN_V, root, work->comm)
CALL(scatter, Scatter, Iscatter, OUT, IN, root, work->comm)
CALL(scatterv, Scatterv, Iscatterv, OUT_V, IN, root, work->comm)
CALL(allgather, Allgather, Iallgather, OUT, IN, work->comm)
CALL(allgatherv, Allgatherv, Iallgatherv, OUT, IN_V, work->comm)
CALL(alltoall, Alltoall, Ialltoall, OUT, IN, work->comm)
CALL(alltoallv, Alltoallv, Ialltoallv, OUT_V, IN_V, work->comm)
CALL(alltoallw, Alltoallw, Ialltoallw, work->out, counts, starts, types, work->in, counts, starts, types, work->comm)
CALL(neighbor_allgather, Neighbor_allgather, Ineighbor_allgather, OUT, IN, work->comm)
CALL(neighbor_allgatherv, Neighbor_allgatherv, Ineighbor_allgatherv, OUT, IN_V, work->comm)
CALL(neighbor_alltoall, Neighbor_alltoall, Ineighbor_alltoall, OUT, IN, work->comm)
CALL(neighbor_alltoallv, Neighbor_alltoallv, Ineighbor_alltoallv, OUT_V, IN_V, work->comm)
CALL(neighbor_alltoallw, Neighbor_alltoallw, Ineighbor_alltoallw, work->out, counts, wide_starts, types,
     work->in, counts, wide_starts, types, work->comm)

static void prepare_barrier(struct work *work) { prepare_form(work, barrier, 0); }

static void step_barrier(struct work *work, uint64_t turn) { run_form(work, barrier, 0); }

/* A rank's neighbours are the next two around a ring, and the two before it. */
static void list_peers(struct work *work, enum peers peers) {
    enum { MOST_NEIGHBOURS = 4 };
    static const int distances[MOST_NEIGHBOURS] = {1, -1, 2, -2};
    degree = peers != NEIGHBOURS ? ranks : ranks > MOST_NEIGHBOURS ? MOST_NEIGHBOURS : ranks - 1;
    destinations = allocate(degree * sizeof *destinations);
    sources = allocate(degree * sizeof *sources);
    for (int at = 0; at < degree; at++) {
        destinations[at] = peers == NEIGHBOURS ? (rank + ranks + distances[at]) % ranks : at;
        sources[at] = peers == NEIGHBOURS ? (rank + ranks - distances[at]) % ranks : at;
    }
    /* The ranks serve as weights, which change nothing without reordering. */
    if (peers == NEIGHBOURS)
        MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, degree, sources, sources, degree, destinations, destinations,
                                       MPI_INFO_NULL, 0, &work->comm);
}

static void list_blocks(struct work *work) {
    counts = allocate(degree * sizeof *counts);
    starts = allocate(degree * sizeof *starts);
    wide_starts = allocate(degree * sizeof *wide_starts);
    types = allocate(degree * sizeof *types);
    for (int at = 0; at < degree; at++) {
        counts[at] = work->size;
        wide_starts[at] = starts[at] = at * work->size;
        types[at] = MPI_BYTE;
    }
}

static void prepare(struct work *work) {
    const struct collective *collective = work->row->detail;
    list_peers(work, collective->senders);
    if ((long)degree * work->size > INT32_MAX) fail("the blocks together must be under 2 GiB");
    list_blocks(work);
    work->out = allocate_buffer((collective->blocks == PERSONAL ? degree : 1) * work->size, 1);
    work->in = collective->call == bcast ? work->out
                                         : allocate_buffer((collective->senders == ROOT ? 1 : degree) * work->size, 1);
    prepare_form(work, collective->call, collective->senders == ROOT || collective->receivers == ROOT);
}

static void step(struct work *work, uint64_t turn) {
    const struct collective *collective = work->row->detail;
    int root = root_of(work, turn), size = work->size, address = collective->blocks == PERSONAL ? rank : 0;
    if (collective->senders != ROOT || rank == root) {
        if (collective->blocks == SAME)
            write_lines(work->out, size, mark(turn, rank));
        else
            for (int at = 0; at < degree; at++)
                write_lines(work->out + at * size, size, mark(turn, rank) + destinations[at]);
    }
    run_form(work, collective->call, root);
    if (collective->senders == ROOT) {
        if (rank != root || work->in != work->out) check_lines(work->in, size, mark(turn, root) + address);
    } else if (collective->receivers != ROOT || rank == root) {
        for (int at = 0; at < degree; at++) check_lines(work->in + at * size, size, mark(turn, sources[at]) + address);
    }
}

#define FIELDS(...) prepare, step, .detail = &(const struct collective){__VA_ARGS__}
#define COLLECTIVE(name, ...) FORMS(name, "BYTES", ANY_RANKS, FIELDS(__VA_ARGS__))

const struct row collective_rows[] = {
    FORMS("barrier", NULL, ANY_RANKS, prepare_barrier, step_barrier),
    COLLECTIVE("bcast", bcast, ROOT, EVERYONE, SAME),
    COLLECTIVE("gather", gather, EVERYONE, ROOT, SAME),
    COLLECTIVE("gatherv", gatherv, EVERYONE, ROOT, SAME),
    COLLECTIVE("scatter", scatter, ROOT, EVERYONE, PERSONAL),
    COLLECTIVE("scatterv", scatterv, ROOT, EVERYONE, PERSONAL),
    COLLECTIVE("allgather", allgather, EVERYONE, EVERYONE, SAME),
    COLLECTIVE("allgatherv", allgatherv, EVERYONE, EVERYONE, SAME),
    COLLECTIVE("alltoall", alltoall, EVERYONE, EVERYONE, PERSONAL),
    COLLECTIVE("alltoallv", alltoallv, EVERYONE, EVERYONE, PERSONAL),
    COLLECTIVE("alltoallw", alltoallw, EVERYONE, EVERYONE, PERSONAL),
    COLLECTIVE("neighbor-allgather", neighbor_allgather, NEIGHBOURS, NEIGHBOURS, SAME),
    COLLECTIVE("neighbor-allgatherv", neighbor_allgatherv, NEIGHBOURS, NEIGHBOURS, SAME),
    COLLECTIVE("neighbor-alltoall", neighbor_alltoall, NEIGHBOURS, NEIGHBOURS, PERSONAL),
    COLLECTIVE("neighbor-alltoallv", neighbor_alltoallv, NEIGHBOURS, NEIGHBOURS, PERSONAL),
    COLLECTIVE("neighbor-alltoallw", neighbor_alltoallw, NEIGHBOURS, NEIGHBOURS, PERSONAL),
    {"ialltoall-overlap", "BYTES", TWO_RANKS, FIELDS(alltoall, EVERYONE, EVERYONE, PERSONAL), .form = OVERLAPPED},
    {0},
};
