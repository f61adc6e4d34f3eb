/* Collective and communicator rows. */
#include "rows.h"

#include <string.h>

static void barrier(struct work *work, uint64_t turn) { MPI_Barrier(MPI_COMM_WORLD); }

static void prepare_sum(struct work *work) {
    if (work->size % sizeof(double)) fail("the size must be a multiple of %zu", sizeof(double));
    prepare_buffers(work);
    memset(work->out, 0, work->size);
}

static MPI_Request persistent_sum;

static void prepare_persistent_sum(struct work *work) {
    prepare_sum(work);
    MPI_Allreduce_init(work->out, work->in, work->size / sizeof(double), MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD,
                       MPI_INFO_NULL, &persistent_sum);
}

static void free_persistent_sum(struct work *work) { MPI_Request_free(&persistent_sum); }

enum form { BLOCKING, NONBLOCKING, PERSISTENT };

/* Terms are small whole numbers, so their sum is exact in any order. */
static void sum(struct work *work, uint64_t turn, enum form form) {
    enum { STEP = LINE / sizeof(double) };
    double *terms = (double *)work->out, *sums = (double *)work->in;
    int count = work->size / sizeof(double);
    long first = turn % 1000003, all_ranks = (long)ranks * (ranks - 1) / 2;
    for (int at = 0; at < count; at += STEP) terms[at] = first + at + rank;
    if (form == PERSISTENT) {
        MPI_Start(&persistent_sum);
        MPI_Wait(&persistent_sum, MPI_STATUS_IGNORE);
    } else if (form == NONBLOCKING) {
        MPI_Request request;
        MPI_Iallreduce(terms, sums, count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    } else {
        MPI_Allreduce(terms, sums, count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    }
    for (int at = 0; at < count; at += STEP)
        if (sums[at] != (first + at) * ranks + all_ranks) fail("wrong sum in element %d", at);
}

static void allreduce(struct work *work, uint64_t turn) { sum(work, turn, BLOCKING); }

static void iallreduce(struct work *work, uint64_t turn) { sum(work, turn, NONBLOCKING); }

static void allreduce_init(struct work *work, uint64_t turn) { sum(work, turn, PERSISTENT); }

/* The root rotates, so it cannot run ahead of the ranks that receive. */
static void bcast(struct work *work, uint64_t turn) {
    int root = turn % ranks;
    if (rank == root) write_lines(work->out, work->size, mark(turn, root));
    MPI_Bcast(work->out, work->size, MPI_BYTE, root, MPI_COMM_WORLD);
    if (rank != root) check_lines(work->out, work->size, mark(turn, root));
}

static void prepare_alltoall(struct work *work) {
    if (work->size % sizeof(uint64_t)) fail("the size must be a multiple of %zu", sizeof(uint64_t));
    work->stride = work->size;
    work->out = allocate(ranks * work->stride);
    work->in = allocate(ranks * work->stride);
}

static void alltoall(struct work *work, uint64_t turn) {
    for (int to = 0; to < ranks; to++) write_lines(work->out + to * work->stride, work->size, mark(turn, rank) + to);
    MPI_Alltoall(work->out, work->size, MPI_BYTE, work->in, work->size, MPI_BYTE, MPI_COMM_WORLD);
    for (int from = 0; from < ranks; from++)
        check_lines(work->in + from * work->stride, work->size, mark(turn, from) + rank);
}

static void check_and_free(MPI_Comm comm, int expected_rank) {
    int found;
    MPI_Comm_rank(comm, &found);
    if (found != expected_rank) fail("is rank %d of the new communicator, not %d", found, expected_rank);
    MPI_Comm_free(&comm);
}

static void comm_dup(struct work *work, uint64_t turn) {
    MPI_Comm copy;
    MPI_Comm_dup(MPI_COMM_WORLD, &copy);
    check_and_free(copy, rank);
}

static void comm_split(struct work *work, uint64_t turn) {
    MPI_Comm reversed;
    MPI_Comm_split(MPI_COMM_WORLD, 0, ranks - rank, &reversed);
    MPI_Barrier(reversed);
    check_and_free(reversed, ranks - 1 - rank);
}

const struct row collective_rows[] = {
    {"barrier", NULL, ANY_RANKS, NULL, barrier},
    {"allreduce", "BYTES", ANY_RANKS, prepare_sum, allreduce},
    {"iallreduce", "BYTES", ANY_RANKS, prepare_sum, iallreduce},
    {"allreduce-init", "BYTES", ANY_RANKS, prepare_persistent_sum, allreduce_init, NULL, free_persistent_sum},
    {"bcast", "BYTES", ANY_RANKS, prepare_buffers, bcast},
    {"alltoall", "BYTES_A_PAIR", ANY_RANKS, prepare_alltoall, alltoall},
    {"dup", NULL, ANY_RANKS, NULL, comm_dup},
    {"split", NULL, ANY_RANKS, NULL, comm_split},
    {0},
};
