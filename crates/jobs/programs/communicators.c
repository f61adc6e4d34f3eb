/* Every way to make a communicator, and what can be asked of one. */
#include "check.h"

#define COMM(constructor, ...) GET(MPI_Comm, MPI_Comm_##constructor, __VA_ARGS__)

/* Checks that the members are the world ranks first, first + step, ..., and that they can talk. Frees `comm`.
 */
static void settle(MPI_Comm comm, int count, int first, int step) {
    int me = (rank - first) / step, members[size];
    CHECK_EQ(GET(int, MPI_Comm_size, comm), count);
    CHECK_EQ(GET(int, MPI_Comm_rank, comm), me);
    CHECK(!GET(int, MPI_Comm_test_inter, comm));
    MPI_Allgather(&rank, 1, MPI_INT, members, 1, MPI_INT, comm);
    for (int i = 0; i < count; i++) CHECK_EQ(members[i], first + i * step);

    int value = rank, previous = (me + count - 1) % count;
    MPI_Status status = GET(MPI_Status, MPI_Sendrecv_replace, &value, 1, MPI_INT, (me + 1) % count, 1,
                            MPI_ANY_SOURCE, 1, comm);
    CHECK_STATUS(status, previous, 1, MPI_INT, 1);
    CHECK_EQ(value, members[previous]);
    MPI_Comm_free(&comm);
}

static int alike(void) { return (size + 1 - rank % 2) / 2; }

static void duplicates(void) {
    settle(COMM(dup, WORLD), size, 0, 1);
    settle(COMM(dup, MPI_COMM_SELF), 1, rank, 1);
    settle(COMM(dup_with_info, WORLD, MPI_INFO_NULL), size, 0, 1);

    MPI_Comm copies[20];
    MPI_Request requests[LENGTH(copies)];
    for (int i = 0; i < LENGTH(copies); i++) {
        if (i % 2) MPI_Comm_idup(WORLD, &copies[i], &requests[i]);
        else MPI_Comm_idup_with_info(WORLD, MPI_INFO_NULL, &copies[i], &requests[i]);
    }
    settle(COMM(dup, WORLD), size, 0, 1);
    EACH(request, requests) await(*request);
    EACH(copy, copies) settle(*copy, size, 0, 1);
}

static void idup_does_not_wait_for_the_others(void) {
    MPI_Comm copy;
    if (rank > 0) MPI_Recv(NULL, 0, MPI_INT, rank - 1, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Request request = GET(MPI_Request, MPI_Comm_idup, WORLD, &copy);
    MPI_Comm_set_errhandler(copy, MPI_ERRORS_ABORT);
    if (rank < size - 1) MPI_Ssend(NULL, 0, MPI_INT, rank + 1, 0, WORLD);
    await(request);
    CHECK(GET(MPI_Errhandler, MPI_Comm_get_errhandler, copy) == MPI_ERRORS_ABORT);
    settle(copy, size, 0, 1);
}

static void splits(void) {
    settle(COMM(split, WORLD, rank % 2, 0), alike(), rank % 2, 2);
    settle(COMM(split, WORLD, rank, 0), 1, rank, 1);
    settle(COMM(split_type, WORLD, MPI_COMM_TYPE_SHARED, -rank, MPI_INFO_NULL), size, size - 1, -1);
    CHECK(COMM(split_type, WORLD, MPI_UNDEFINED, 0, MPI_INFO_NULL) == MPI_COMM_NULL);

    MPI_Comm rest = COMM(split, WORLD, rank ? INT32_MAX : MPI_UNDEFINED, -rank);
    CHECK_EQ(rest == MPI_COMM_NULL, rank == 0);
    if (rank == 0) return;
    settle(COMM(split, rest, 0, rank), size - 1, 1, 1);
    settle(rest, size - 1, size - 1, -1);
}

static MPI_Group every_other_from(int first) {
    MPI_Group world = GET(MPI_Group, MPI_Comm_group, WORLD);
    MPI_Group group = GET(MPI_Group, MPI_Group_range_incl, world, 1, ((int[][3]){{first, size - 1, 2}}));
    MPI_Group_free(&world);
    return group;
}

static void from_groups(void) {
    MPI_Group mine = every_other_from(rank % 2), evens = every_other_from(0);
    settle(COMM(create, WORLD, mine), alike(), rank % 2, 2);
    settle(COMM(create_group, WORLD, mine, 5), alike(), rank % 2, 2);
    CHECK(COMM(create, WORLD, MPI_GROUP_EMPTY) == MPI_COMM_NULL);
    CHECK(COMM(create_group, WORLD, MPI_GROUP_EMPTY, 5) == MPI_COMM_NULL);

    MPI_Comm comm = COMM(create, WORLD, evens);
    CHECK_EQ(comm == MPI_COMM_NULL, rank % 2);
    if (rank % 2 == 0) {
        settle(comm, alike(), 0, 2);
        settle(COMM(create_group, WORLD, evens, 5), alike(), 0, 2);
    }
    MPI_Group_free(&mine);
    MPI_Group_free(&evens);
}

static void comparisons(void) {
    MPI_Comm copy = COMM(dup, WORLD), reversed = COMM(split, WORLD, 0, -rank);
    CHECK_EQ(GET(int, MPI_Comm_compare, copy, copy), MPI_IDENT);
    CHECK_EQ(GET(int, MPI_Comm_compare, WORLD, copy), MPI_CONGRUENT);
    CHECK_EQ(GET(int, MPI_Comm_compare, WORLD, reversed), size > 1 ? MPI_SIMILAR : MPI_CONGRUENT);
    CHECK_EQ(GET(int, MPI_Comm_compare, WORLD, MPI_COMM_SELF), size > 1 ? MPI_UNEQUAL : MPI_CONGRUENT);
    MPI_Comm_free(&copy);
    MPI_Comm_free(&reversed);
}

/* Each message is sent as soon as its communicator exists here, perhaps before it does at the receiver. */
static void messages_stay_in_their_communicator(void) {
    static MPI_Comm comms[1000];
    static MPI_Request requests[LENGTH(comms)];
    static int values[LENGTH(comms)];
    for (int i = 0; i < LENGTH(comms); i++) {
        MPI_Comm_dup(i ? comms[i / 2] : WORLD, &comms[i]);
        values[i] = i;
        MPI_Isend(&values[i], 1, MPI_INT, right, 0, comms[i], &requests[i]);
    }
    for (int i = LENGTH(comms) - 1, received; i >= 0; i--) {
        MPI_Recv(&received, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, comms[i], MPI_STATUS_IGNORE);
        CHECK_EQ(received, i);
    }
    EACH(request, requests) await(*request);
    EACH(comm, comms) MPI_Comm_free(comm);
}

static void check_name(MPI_Comm comm, const char *expected) {
    char name[MPI_MAX_OBJECT_NAME];
    CHECK_EQ(GET(int, MPI_Comm_get_name, comm, name), strlen(expected));
    CHECK(strcmp(name, expected) == 0);
}

static void names(void) {
    check_name(WORLD, "MPI_COMM_WORLD");
    check_name(MPI_COMM_SELF, "MPI_COMM_SELF");
    check_name(MPI_COMM_NULL, "MPI_COMM_NULL");
    MPI_Comm comm = COMM(dup, WORLD);
    check_name(comm, "");
    MPI_Comm_set_name(comm, "rows");
    check_name(comm, "rows");

    char too_long[2 * MPI_MAX_OBJECT_NAME] = {0};
    MPI_Comm_set_name(comm, memset(too_long, 'n', sizeof too_long - 1));
    check_name(comm, too_long + MPI_MAX_OBJECT_NAME);
    MPI_Comm_free(&comm);
}

static void check_hint(MPI_Comm comm, const char *key) {
    MPI_Info used = GET(MPI_Info, MPI_Comm_get_info, comm);
    char value[8];
    CHECK(GET(int, MPI_Info_get_string, used, key, INTS(sizeof value), value) && strcmp(value, "true") == 0);
    MPI_Info_free(&used);
}

static void hints(void) {
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "mpi_assert_no_any_tag", "true");
    MPI_Comm comm = COMM(dup_with_info, WORLD, info);
    MPI_Info_set(info, "mpi_assert_no_any_source", "true");
    MPI_Comm_set_info(comm, info);
    MPI_Info_free(&info);
    check_hint(comm, "mpi_assert_no_any_tag");
    check_hint(comm, "mpi_assert_no_any_source");
    MPI_Comm_free(&comm);
}

int main(void) {
    start();
    RUN(duplicates);
    RUN(idup_does_not_wait_for_the_others);
    RUN(splits);
    RUN(from_groups);
    RUN(comparisons);
    RUN(messages_stay_in_their_communicator);
    RUN(names);
    RUN(hints);
    return finish();
}
