/* A tour of MPI that stays quick with hundreds of ranks to a core. */
#include "check.h"

static int triangle(int n) { return n * (n - 1) / 2; }

static void everyone_writes_to_everyone(void) {
    MPI_Request sends[size];
    bool heard[size];
    for (int peer = 0; peer < size; peer++)
        heard[peer] = false, MPI_Isend(&rank, 1, MPI_INT, (rank + peer) % size, 0, WORLD, &sends[peer]);
    for (int i = 0, sender; i < size; i++) {
        MPI_Status status = GET(MPI_Status, MPI_Recv, &sender, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD);
        CHECK_EQ(status.MPI_SOURCE, sender);
        CHECK(!heard[sender]);
        heard[sender] = true;
    }
    for (int peer = 0; peer < size; peer++) await(sends[peer]);
}

static void small_collectives(void) {
    for (int round = 0; round < ROUNDS; round++) {
        int root = 37 * round % size, value = rank + round, sum;
        COLLECTIVE(round % 2, MPI_Allreduce, MPI_Iallreduce, &value, &sum, 1, MPI_INT, MPI_SUM, WORLD);
        CHECK_EQ(sum, triangle(size) + size * round);
        MPI_Bcast(&value, 1, MPI_INT, root, WORLD);
        CHECK_EQ(value, root + round);
        MPI_Barrier(WORLD);
    }
}

static void collectives_with_a_block_per_rank(void) {
    int out[size], in[size], value;
    for (int peer = 0; peer < size; peer++) out[peer] = rank * size + peer;
    MPI_Alltoall(out, 1, MPI_INT, in, 1, MPI_INT, WORLD);
    for (int peer = 0; peer < size; peer++) CHECK_EQ(in[peer], peer * size + rank);
    MPI_Allgather(&rank, 1, MPI_INT, in, 1, MPI_INT, WORLD);
    for (int peer = 0; peer < size; peer++) CHECK_EQ(in[peer], peer);
    MPI_Scatter(out, 1, MPI_INT, &value, 1, MPI_INT, size - 1, WORLD);
    MPI_Gather(&value, 1, MPI_INT, in, 1, MPI_INT, size - 1, WORLD);
    if (rank == size - 1) CHECK_INTS(in, out, size);
    MPI_Reduce_scatter_block(out, &value, 1, MPI_INT, MPI_SUM, WORLD);
    CHECK_EQ(value, size * (triangle(size) + rank));
    MPI_Scan(&rank, &value, 1, MPI_INT, MPI_SUM, WORLD);
    CHECK_EQ(value, triangle(rank + 1));
}

static void large_data(void) {
    enum { COUNT = 64 * KIB + 1 };
    static int data[COUNT];
    for (int i = 0; i < COUNT; i++) data[i] = i + rank;
    MPI_Sendrecv_replace(data, COUNT, MPI_INT, right, 0, left, 0, WORLD, MPI_STATUS_IGNORE);
    CHECK_EQ(data[COUNT - 1], COUNT - 1 + left);
    MPI_Allreduce(MPI_IN_PLACE, data, COUNT, MPI_INT, MPI_SUM, WORLD);
    for (int i = 0; i < COUNT; i++) CHECK_EQ(data[i], i * size + triangle(size));
    fill(data, sizeof data, rank);
    MPI_Bcast(data, COUNT, MPI_INT, size / 2, WORLD);
    CHECK_FILLED(data, sizeof data, size / 2);
}

static void rows_of_seven(void) {
    MPI_Comm row = GET(MPI_Comm, MPI_Comm_split, WORLD, rank / 7, rank);
    for (int round = 0, first; round < ROUNDS; round++) {
        MPI_Allreduce(&rank, &first, 1, MPI_INT, MPI_MIN, row);
        CHECK_EQ(first, rank - rank % 7);
    }
    MPI_Comm_free(&row);
}

int main(void) {
    start();
    RUN(everyone_writes_to_everyone);
    RUN(small_collectives);
    RUN(collectives_with_a_block_per_rank);
    RUN(large_data);
    RUN(rows_of_seven);
    return finish();
}
