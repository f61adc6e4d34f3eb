/* The forms that take 64-bit counts. */
#include "check.h"

static const MPI_Count PAST_INT = ((MPI_Count)1 << 31) + 3;

static void huge_types(void) {
    MPI_Datatype huge = committed(GET(MPI_Datatype, MPI_Type_vector_c, PAST_INT, 2, 3, MPI_INT));
    CHECK_EQ(GET(MPI_Count, MPI_Type_size_c, huge), 8 * PAST_INT);
    CHECK_EQ(GET(int, MPI_Type_size, huge), MPI_UNDEFINED);
    MPI_Count lower, integers, addresses, large_counts, types, contents[3];
    CHECK_EQ(GET(MPI_Count, MPI_Type_get_extent_c, huge, &lower), 12 * PAST_INT - 4);
    CHECK(GET(MPI_Count, MPI_Pack_size_c, 2, huge, WORLD) >= 16 * PAST_INT);

    CHECK_EQ(GET(int, MPI_Type_get_envelope_c, huge, &integers, &addresses, &large_counts, &types),
             MPI_COMBINER_VECTOR);
    CHECK(integers == 0 && addresses == 0 && large_counts == 3 && types == 1);
    CHECK(GET(MPI_Datatype, MPI_Type_get_contents_c, huge, 0, 0, 3, 1, NULL, NULL, contents) == MPI_INT);
    CHECK(contents[0] == PAST_INT && contents[1] == 2 && contents[2] == 3);
    MPI_Type_free(&huge);
}

/* Only the pages with marks are touched at the sender, so it needs little memory. */
static void message_of_over_two_gibibytes(void) {
    if (rank > 1 || size == 1) return;
    char *bytes = zeroed(PAST_INT, 1);
    const MPI_Count marks[] = {0, PAST_INT / 2, PAST_INT - 4, PAST_INT - 1};
    if (rank == 0) {
        EACH(mark, marks) bytes[*mark] = 1 + (mark - marks);
        MPI_Send_c(bytes, PAST_INT, MPI_CHAR, 1, 0, WORLD);
    } else {
        MPI_Status status = GET(MPI_Status, MPI_Recv_c, bytes, PAST_INT, MPI_CHAR, 0, 0, WORLD);
        CHECK_EQ(GET(MPI_Count, MPI_Get_count_c, &status, MPI_CHAR), PAST_INT);
        CHECK_EQ(GET(MPI_Count, MPI_Get_elements_c, &status, MPI_CHAR), PAST_INT);
        CHECK_EQ(GET(int, MPI_Get_count, &status, MPI_CHAR), MPI_UNDEFINED);
        EACH(mark, marks) CHECK_EQ(bytes[*mark], 1 + (mark - marks));
    }
    free(bytes);
}

static void add(void *from, void *into, MPI_Count *count, MPI_Datatype *type) {
    for (MPI_Count i = 0; i < *count; i++) ((int *)into)[i] += ((int *)from)[i];
}

static void collectives(void) {
    MPI_Count counts[size];
    MPI_Aint places[size];
    int out[size], in[size], sum;
    for (int peer = 0; peer < size; peer++)
        counts[peer] = 1, places[peer] = size - 1 - peer, out[places[peer]] = 100 * rank + peer;
    MPI_Alltoallv_c(out, counts, places, MPI_INT, in, counts, places, MPI_INT, WORLD);
    for (int peer = 0; peer < size; peer++) CHECK_EQ(in[places[peer]], 100 * peer + rank);

    await(GET(MPI_Request, MPI_Iallgatherv_c, &rank, 1, MPI_INT, in, counts, places, MPI_INT, WORLD));
    for (int peer = 0; peer < size; peer++) CHECK_EQ(in[places[peer]], peer);

    MPI_Op op = GET(MPI_Op, MPI_Op_create_c, add, true);
    MPI_Reduce_scatter_c(in, &sum, counts, MPI_INT, op, WORLD);
    CHECK_EQ(sum, size * (size - 1 - rank));
    MPI_Bcast_c(&sum, 1, MPI_INT, 0, WORLD);
    CHECK_EQ(sum, size * (size - 1));
    MPI_Op_free(&op);
}

int main(void) {
    start();
    RUN(huge_types);
    RUN(message_of_over_two_gibibytes);
    RUN(collectives);
    return finish();
}
