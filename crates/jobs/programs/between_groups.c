/* The collectives of an intercommunicator, between every third rank and the rest. */
#include "check.h"

enum { MOST_RANKS = 16 };

static MPI_Comm inter;
static int side, own_rank, own_size, far_size, far_sum;
/* The world's rank of each member of the other group. */
static int far[MOST_RANKS], ones[MOST_RANKS], places[MOST_RANKS];

static void rooted(void) {
    for (int root_side = 0; root_side < 2; root_side++) {
        if (side == root_side && own_rank != own_size - 1) {
            /* Only the root and the communicator are significant. */
            MPI_Bcast(NULL, -1, MPI_DATATYPE_NULL, MPI_PROC_NULL, inter);
            MPI_Gatherv(NULL, 0, MPI_INT, NULL, NULL, NULL, MPI_INT, MPI_PROC_NULL, inter);
            MPI_Scatter(NULL, 0, MPI_INT, NULL, 0, MPI_INT, MPI_PROC_NULL, inter);
            await(GET(MPI_Request, MPI_Ireduce, NULL, NULL, 0, MPI_INT, MPI_OP_NULL, MPI_PROC_NULL, inter));
        } else if (side == root_side) {
            int got[MOST_RANKS];
            MPI_Bcast(&rank, 1, MPI_INT, MPI_ROOT, inter);
            MPI_Gatherv(NULL, -1, MPI_DATATYPE_NULL, got, ones, places, MPI_INT, MPI_ROOT, inter);
            CHECK_INTS(got, far, far_size);
            MPI_Scatter(far, 1, MPI_INT, NULL, -1, MPI_DATATYPE_NULL, MPI_ROOT, inter);
            await(GET(MPI_Request, MPI_Ireduce, NULL, got, 1, MPI_INT, MPI_SUM, MPI_ROOT, inter));
            CHECK_EQ(got[0], far_sum);
        } else {
            int got, root = far_size - 1;
            MPI_Bcast(&got, 1, MPI_INT, root, inter);
            CHECK_EQ(got, far[root]);
            MPI_Gatherv(&rank, 1, MPI_INT, NULL, NULL, NULL, MPI_DATATYPE_NULL, root, inter);
            MPI_Scatter(NULL, -1, MPI_DATATYPE_NULL, &got, 1, MPI_INT, root, inter);
            CHECK_EQ(got, rank);
            await(GET(MPI_Request, MPI_Ireduce, &rank, NULL, 1, MPI_INT, MPI_SUM, root, inter));
        }
    }
}

static void mutual(void) {
    int got[MOST_RANKS * MOST_RANKS], vector[MOST_RANKS * MOST_RANKS];
    MPI_Barrier(inter);
    MPI_Allreduce(&rank, got, 1, MPI_INT, MPI_SUM, inter);
    CHECK_EQ(got[0], far_sum);
    MPI_Alltoall(far, 1, MPI_INT, got, 1, MPI_INT, inter);
    for (int i = 0; i < far_size; i++) CHECK_EQ(got[i], rank);
    /* One group may send while the other only receives. */
    MPI_Allgather(&rank, side, MPI_INT, got, !side, MPI_INT, inter);
    if (!side) CHECK_INTS(got, far, far_size);
    for (int i = 0; i < own_size * far_size; i++) vector[i] = rank + 100 * i;
    MPI_Reduce_scatter_block(vector, got, far_size, MPI_INT, MPI_SUM, inter);
    for (int i = 0; i < far_size; i++) CHECK_EQ(got[i], far_sum + 100 * far_size * (own_rank * far_size + i));
}

static void refused(void) {
    int value = 0;
    MPI_Comm_set_errhandler(inter, MPI_ERRORS_RETURN);
    CHECK_EQ(class_of(MPI_Scan(&rank, &value, 1, MPI_INT, MPI_SUM, inter)), MPI_ERR_COMM);
    CHECK_EQ(class_of(MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, inter)), MPI_ERR_BUFFER);
    CHECK_EQ(class_of(MPI_Alltoall(MPI_IN_PLACE, 1, MPI_INT, far, 1, MPI_INT, inter)), MPI_ERR_BUFFER);
    CHECK_EQ(class_of(MPI_Bcast(&value, 1, MPI_INT, far_size, inter)), MPI_ERR_ROOT);
}

int main(void) {
    start();
    side = rank % 3 != 0;
    for (int other = 0; other < size; other++) {
        if ((other % 3 != 0) == side) continue;
        ones[far_size] = 1;
        places[far_size] = far_size;
        far_sum += far[far_size++] = other;
    }
    MPI_Comm own = GET(MPI_Comm, MPI_Comm_split, WORLD, side, 0);
    inter = GET(MPI_Comm, MPI_Intercomm_create, own, 0, WORLD, far[0], 0);
    own_rank = GET(int, MPI_Comm_rank, inter);
    own_size = GET(int, MPI_Comm_size, inter);
    for (int round = 0; round < 6; round++) {
        RUN(rooted);
        RUN(mutual);
    }
    RUN(refused);
    MPI_Comm_free(&inter);
    MPI_Comm_free(&own);
    return finish();
}
