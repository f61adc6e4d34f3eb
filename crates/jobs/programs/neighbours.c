/* The neighbourhood collectives on each kind of topology. */
#include "check.h"

enum { MOST = 6 };

/* Block i arrives from `sources[i]`, which sent it as its block `sent_as[i]`. */
struct neighbourhood {
    const char *name;
    MPI_Comm comm;
    int in, out, sources[MOST], sent_as[MOST];
};

/* On few ranks, both neighbours in a periodic dimension are the same process, or this one. */
static struct neighbourhood grid(void) {
    int dims[3] = {0, 0, 1}, periods[3] = {true, false, true};
    MPI_Dims_create(size, 3, dims);
    struct neighbourhood it = {"grid", GET(MPI_Comm, MPI_Cart_create, WORLD, 3, dims, periods, false), 6, 6};
    for (int d = 0; d < 3; d++) MPI_Cart_shift(it.comm, d, 1, &it.sources[2 * d], &it.sources[2 * d + 1]);
    for (int i = 0; i < 6; i++) it.sent_as[i] = i ^ 1;
    return it;
}

/* Repeated edges between two processes pair up in their order. */
static struct neighbourhood ring(void) {
    int index[size], edges[2 * size];
    for (int i = 0; i < 2 * size; i++)
        index[i / 2] = i + 1, edges[i] = (i / 2 + (i % 2 ? 1 : size - 1)) % size;
    MPI_Comm comm = GET(MPI_Comm, MPI_Graph_create, WORLD, size, index, edges, false);
    return (struct neighbourhood){"ring", comm, 2, 2, {left, right}, {left != right, left == right}};
}

/* Each rank sends to its children in a binary tree, so degrees differ and some are zero. */
static struct neighbourhood tree(void) {
    int children[2] = {2 * rank + 1, 2 * rank + 2};
    struct neighbourhood it = {"tree",
                               .in = rank > 0,
                               .out = (children[0] < size) + (children[1] < size),
                               {(rank - 1) / 2},
                               {(rank + 1) % 2}};
    MPI_Dist_graph_create_adjacent(WORLD, it.in, it.sources, MPI_UNWEIGHTED, it.out, children, MPI_UNWEIGHTED,
                                   MPI_INFO_NULL, false, &it.comm);
    return it;
}

enum collective { ALLGATHER, ALLTOALL, ALLGATHERV, ALLTOALLV, ALLTOALLW };

static MPI_Datatype spaced;

/* Sends plain ints and receives spaced ones. Blocks with displacements of their own lie in reverse order. */
static void run_call(const struct neighbourhood *it, enum collective collective, int count, int round) {
    describe("collective %d of %d ints on a %s, round %d", collective, count, it->name, round);
    bool varies = collective >= ALLGATHERV, personal = collective != ALLGATHER && collective != ALLGATHERV;
    int length = 2 * MOST * count + 1, *out = zeroed(MOST * count, sizeof(int));
    int *in = zeroed(length, sizeof(int)), *expected = zeroed(length, sizeof(int));
    int out_counts[MOST], in_counts[MOST], out_places[MOST], in_places[MOST];
    MPI_Aint out_offsets[MOST], in_offsets[MOST];
    MPI_Datatype out_types[MOST], in_types[MOST];

    for (int block = 0; block < MOST; block++) {
        int source = block < it->in ? it->sources[block] : MPI_PROC_NULL,
            sent_as = personal ? it->sent_as[block] : 0;
        out_counts[block] = varies ? count / (1 + (rank + block) % 3) : count;
        in_counts[block] = varies && source != MPI_PROC_NULL ? count / (1 + (source + sent_as) % 3) : count;
        out_places[block] = in_places[block] = (varies ? MOST - 1 - block : block) * count;
        out_offsets[block] = out_places[block] * sizeof(int);
        in_offsets[block] = 2 * out_offsets[block];
        out_types[block] = MPI_INT;
        in_types[block] = spaced;
        for (int i = 0; block < it->out + !personal && i < out_counts[block]; i++)
            out[out_places[block] + i] = noise(rank * MOST + block, i) + round;
        for (int i = 0; source != MPI_PROC_NULL && i < in_counts[block]; i++)
            expected[2 * (in_places[block] + i)] = noise(source * MOST + sent_as, i) + round;
    }

#define CALL(name, ...) \
    COLLECTIVE(round % 2, MPI_Neighbor_##name, MPI_Ineighbor_##name, __VA_ARGS__, it->comm)
    if (collective == ALLGATHER) CALL(allgather, out, count, MPI_INT, in, count, spaced);
    if (collective == ALLTOALL) CALL(alltoall, out, count, MPI_INT, in, count, spaced);
    if (collective == ALLGATHERV)
        CALL(allgatherv, out + out_places[0], out_counts[0], MPI_INT, in, in_counts, in_places, spaced);
    if (collective == ALLTOALLV)
        CALL(alltoallv, out, out_counts, out_places, MPI_INT, in, in_counts, in_places, spaced);
    if (collective == ALLTOALLW)
        CALL(alltoallw, out, out_counts, out_offsets, out_types, in, in_counts, in_offsets, in_types);
    CHECK_INTS(in, expected, length);
    free(out), free(in), free(expected);
}

static void every_collective(void) {
    static const int counts[] = {0, 1, 9, 300, 4 * KIB + 1};
    spaced = committed(GET(MPI_Datatype, MPI_Type_create_resized, MPI_INT, 0, 2 * sizeof(int)));
    struct neighbourhood neighbourhoods[] = {grid(), ring(), tree()};
    EACH(it, neighbourhoods) {
        for (enum collective collective = ALLGATHER; collective <= ALLTOALLW; collective++) {
            for (int round = 0; round < ROUNDS; round++)
                run_call(it, collective, counts[round % LENGTH(counts)], round);
            run_call(it, collective, 300 * KIB, collective);
        }
        MPI_Comm_free(&it->comm);
    }
}

int main(void) {
    start();
    RUN(every_collective);
    return finish();
}
