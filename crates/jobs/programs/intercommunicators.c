/* Making intercommunicators, and making other communicators from them. */
#include "check.h"

/* Between the even ranks and the odd ones, each side in descending order. */
static MPI_Comm between_parities(void) {
    MPI_Comm half = GET(MPI_Comm, MPI_Comm_split, WORLD, rank % 2, -rank);
    int last = GET(int, MPI_Comm_size, half) - 1;
    MPI_Comm inter = GET(MPI_Comm, MPI_Intercomm_create, half, last, WORLD, 1 - rank % 2, 7);
    MPI_Comm_free(&half);
    return inter;
}

/* Every remote rank must be the process that the remote group says. */
static void exercise(MPI_Comm inter) {
    CHECK(GET(int, MPI_Comm_test_inter, inter));
    int remote_size = GET(int, MPI_Comm_remote_size, inter);
    MPI_Group remote = GET(MPI_Group, MPI_Comm_remote_group, inter), all = GET(MPI_Group, MPI_Comm_group, WORLD);
    MPI_Request sends[remote_size];
    for (int i = 0; i < remote_size; i++) MPI_Isend(&rank, 1, MPI_INT, i, 0, inter, &sends[i]);
    for (int i = 0; i < remote_size; i++) {
        int sender;
        MPI_Recv(&sender, 1, MPI_INT, i, 0, inter, MPI_STATUS_IGNORE);
        CHECK_EQ(sender, GET(int, MPI_Group_translate_ranks, remote, 1, &i, all));
        CHECK(sender % 2 != rank % 2);
    }
    EACH(send, sends) await(*send);
    MPI_Group_free(&remote);
    MPI_Group_free(&all);
}

static void creation_leaves_the_programs_messages_alone(void) {
    int value = -1;
    MPI_Request wildcard = GET(MPI_Request, MPI_Irecv, &value, 1, MPI_INT, MPI_ANY_SOURCE, 7, WORLD);
    MPI_Comm inter = between_parities();
    MPI_Send(&rank, 1, MPI_INT, right, 7, WORLD);
    await(wildcard);
    CHECK_EQ(value, left);
    CHECK_EQ(GET(int, MPI_Comm_size, inter) + GET(int, MPI_Comm_remote_size, inter), size);
    exercise(inter);
    MPI_Comm_free(&inter);
}

static void duplicates_are_congruent(void) {
    MPI_Comm inter = between_parities();
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Comm copy;
        COLLECTIVE(round % 2, MPI_Comm_dup, MPI_Comm_idup, inter, &copy);
        CHECK_EQ(GET(int, MPI_Comm_compare, inter, copy), MPI_CONGRUENT);
        MPI_Comm_free(&inter);
        inter = copy;
    }
    exercise(inter);
    CHECK_EQ(GET(int, MPI_Comm_compare, inter, WORLD), MPI_UNEQUAL);
    MPI_Comm_free(&inter);
}

static void a_colour_that_one_side_lacks_gives_null(void) {
    MPI_Comm inter = between_parities(), part = GET(MPI_Comm, MPI_Comm_split, inter, rank / 2, 0);
    CHECK_EQ(part == MPI_COMM_NULL, rank == size - 1 && size % 2);
    if (part != MPI_COMM_NULL) exercise(part), MPI_Comm_free(&part);
    part = GET(MPI_Comm, MPI_Comm_split, inter, 0, rank);
    CHECK_EQ(GET(int, MPI_Comm_rank, part), rank / 2);
    CHECK_EQ(GET(int, MPI_Comm_compare, inter, part), size > 2 ? MPI_SIMILAR : MPI_CONGRUENT);
    MPI_Comm_free(&part);
    MPI_Comm_free(&inter);
}

static void each_side_chooses_its_own_subgroup(void) {
    MPI_Comm inter = between_parities();
    MPI_Group local = GET(MPI_Group, MPI_Comm_group, inter), first = GET(MPI_Group, MPI_Group_incl, local, 1, INTS(0));
    MPI_Comm pair = GET(MPI_Comm, MPI_Comm_create, inter, first);
    CHECK_EQ(pair != MPI_COMM_NULL, rank >= size - 2);
    if (pair != MPI_COMM_NULL) exercise(pair), MPI_Comm_free(&pair);
    CHECK(GET(MPI_Comm, MPI_Comm_create, inter, rank % 2 ? local : MPI_GROUP_EMPTY) == MPI_COMM_NULL);
    MPI_Comm_free(&inter);
}

static void merging_puts_the_high_side_last(void) {
    MPI_Comm inter = between_parities();
    for (int high = 0; high < 2; high++) {
        MPI_Comm merged = GET(MPI_Comm, MPI_Intercomm_merge, inter, rank % 2 == high);
        int before = rank % 2 == high ? GET(int, MPI_Comm_remote_size, inter) : 0, sum;
        CHECK_EQ(GET(int, MPI_Comm_rank, merged), before + GET(int, MPI_Comm_rank, inter));
        MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, merged);
        CHECK_EQ(sum, size * (size - 1) / 2);
        MPI_Comm_free(&merged);
    }
    MPI_Comm_free(&inter);
}

static void every_member_hears_of_its_leaders_mistake(void) {
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Comm inter = between_parities(), made;
    CHECK_EQ(class_of(MPI_Intercomm_create(WORLD, 0, WORLD, size, 0, &made)), MPI_ERR_RANK);
    CHECK_EQ(class_of(MPI_Intercomm_create(WORLD, 0, WORLD, 1, 0, &made)), MPI_ERR_RANK);
    CHECK_EQ(class_of(MPI_Intercomm_merge(WORLD, 0, &made)), MPI_ERR_COMM);
    CHECK_EQ(class_of(MPI_Cart_create(inter, 1, INTS(1), INTS(0), 0, &made)), MPI_ERR_COMM);
    MPI_Comm_free(&inter);
}

int main(void) {
    start();
    RUN(creation_leaves_the_programs_messages_alone);
    RUN(duplicates_are_congruent);
    RUN(a_colour_that_one_side_lacks_gives_null);
    RUN(each_side_chooses_its_own_subgroup);
    RUN(merging_puts_the_high_side_last);
    RUN(every_member_hears_of_its_leaders_mistake);
    return finish();
}
