/* Every persistent collective gives what its blocking form does, with new data each time and in any order. */
#include "check.h"

enum { COUNT = 5, MOST_RANKS = 16, ROOM = COUNT * MOST_RANKS, CALLS = 22 };

static int in[ROOM], out[CALLS][ROOM], expected[CALLS][ROOM];
static int counts[MOST_RANKS], places[MOST_RANKS], bytes[MOST_RANKS];
static MPI_Aint offsets[MOST_RANKS];
static MPI_Datatype types[MOST_RANKS];

/* Does not commute. */
static void keep_left(void *from, void *to, int *count, MPI_Datatype *type) {
    memcpy(to, from, *count * GET(int, MPI_Type_size, *type));
}

/* Makes each call, into its own row of `results`: the persistent form if there is room for `requests`. */
static void call_each(MPI_Comm ring, MPI_Op op, int results[][ROOM], MPI_Request *requests) {
    int at = 0, root = size - 1;
#define CALL(name, ...) \
    (requests ? name##_init(__VA_ARGS__, MPI_INFO_NULL, &requests[at]) : name(__VA_ARGS__), at++)
#define EVEN(buffer) buffer, COUNT, MPI_INT
#define VARYING(buffer) buffer, counts, places, MPI_INT
    CALL(MPI_Barrier, ring);
    CALL(MPI_Bcast, EVEN(rank == root ? in : results[at]), root, ring);
    CALL(MPI_Gather, EVEN(in), EVEN(results[at]), root, ring);
    CALL(MPI_Gatherv, EVEN(in), VARYING(results[at]), root, ring);
    CALL(MPI_Scatter, EVEN(in), EVEN(results[at]), root, ring);
    CALL(MPI_Scatterv, VARYING(in), EVEN(results[at]), root, ring);
    CALL(MPI_Allgather, EVEN(in), EVEN(results[at]), ring);
    CALL(MPI_Allgatherv, EVEN(in), VARYING(results[at]), ring);
    CALL(MPI_Alltoall, EVEN(in), EVEN(results[at]), ring);
    CALL(MPI_Alltoallv, VARYING(in), VARYING(results[at]), ring);
    CALL(MPI_Alltoallw, in, counts, bytes, types, results[at], counts, bytes, types, ring);
    CALL(MPI_Reduce, in, EVEN(results[at]), op, root, ring);
    CALL(MPI_Allreduce, in, EVEN(results[at]), MPI_BXOR, ring);
    CALL(MPI_Reduce_scatter_block, in, EVEN(results[at]), MPI_MAX, ring);
    CALL(MPI_Reduce_scatter, in, results[at], counts, MPI_INT, op, ring);
    CALL(MPI_Scan, in, EVEN(results[at]), MPI_BXOR, ring);
    CALL(MPI_Exscan, in, EVEN(results[at]), MPI_MIN, ring);
    CALL(MPI_Neighbor_allgather, EVEN(in), EVEN(results[at]), ring);
    CALL(MPI_Neighbor_allgatherv, EVEN(in), VARYING(results[at]), ring);
    CALL(MPI_Neighbor_alltoall, EVEN(in), EVEN(results[at]), ring);
    CALL(MPI_Neighbor_alltoallv, VARYING(in), VARYING(results[at]), ring);
    CALL(MPI_Neighbor_alltoallw, in, counts, offsets, types, results[at], counts, offsets, types, ring);
    CHECK_EQ(at, CALLS);
}

static void all_in_any_order(void) {
    for (int i = 0; i < MOST_RANKS; i++) {
        counts[i] = COUNT;
        places[i] = (i ^ 1) * COUNT;
        offsets[i] = bytes[i] = places[i] * sizeof(int);
        types[i] = MPI_INT;
    }
    MPI_Comm ring = GET(MPI_Comm, MPI_Cart_create, WORLD, 1, &size, INTS(1), 0);
    MPI_Comm twin = GET(MPI_Comm, MPI_Comm_dup, ring);
    MPI_Op op = GET(MPI_Op, MPI_Op_create, keep_left, 0), twin_op = GET(MPI_Op, MPI_Op_create, keep_left, 0);
    MPI_Request requests[CALLS];
    call_each(ring, op, out, requests);
    MPI_Comm_free(&ring);
    MPI_Op_free(&op);
    for (int round = 0; round < 8; round++) {
        fill(in, sizeof in, round * size + rank);
        for (int i = 0; i < CALLS; i++) MPI_Start(&requests[(i * 7 + rank * 5 + round) % CALLS]);
        call_each(twin, twin_op, expected, NULL);
        MPI_Waitall(CALLS, requests, MPI_STATUSES_IGNORE);
        for (int i = 0; i < CALLS; i++) {
            describe("call %d in round %d", i, round);
            CHECK_INTS(out[i], expected[i], ROOM);
        }
    }
    EACH(request, requests) MPI_Request_free(request);
    MPI_Op_free(&twin_op);
    MPI_Comm_free(&twin);
}

static void in_place_and_empty(void) {
    long sum = 1, all = 1;
    MPI_Request requests[] = {
        GET(MPI_Request, MPI_Allreduce_init_c, MPI_IN_PLACE, &sum, 1, MPI_LONG, MPI_SUM, WORLD, MPI_INFO_NULL),
        GET(MPI_Request, MPI_Bcast_init, NULL, 0, MPI_INT, 0, WORLD, MPI_INFO_NULL)};
    for (int round = 0; round < 10; round++) {
        MPI_Startall(LENGTH(requests), requests);
        MPI_Waitall(LENGTH(requests), requests, MPI_STATUSES_IGNORE);
        CHECK_EQ(sum, all *= size);
    }
    EACH(request, requests) MPI_Request_free(request);
}

int main(void) {
    start();
    RUN(all_in_any_order);
    RUN(in_place_and_empty);
    return finish();
}
