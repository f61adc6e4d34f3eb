/* Groups, against lists of world ranks. */
#include "check.h"

#define GROUP(operation, ...) GET(MPI_Group, MPI_Group_##operation, __VA_ARGS__)

static MPI_Group world;

struct list {
    int length, *ranks;
};

/* The world's ranks in a shuffled order, each with a chance of two in three. */
static struct list random_list(int seed) {
    struct list list = {0, zeroed(size, sizeof(int))};
    for (int member = 0; member < size; member++) {
        if (noise(seed, member) % 3 == 0) continue;
        int place = (noise(seed, member) >> 8) % ++list.length;
        list.ranks[list.length - 1] = list.ranks[place];
        list.ranks[place] = member;
    }
    return list;
}

static int place_in(struct list list, int member) {
    for (int i = 0; i < list.length; i++)
        if (list.ranks[i] == member) return i;
    return MPI_UNDEFINED;
}

/* `head`, then the members of `tail` that are, or are not, in `filter`. */
static struct list extend(struct list head, struct list tail, bool inside, struct list filter) {
    struct list list = {0, zeroed(size, sizeof(int))};
    for (int i = 0; i < head.length; i++) list.ranks[list.length++] = head.ranks[i];
    for (int i = 0; i < tail.length; i++)
        if ((place_in(filter, tail.ranks[i]) != MPI_UNDEFINED) == inside)
            list.ranks[list.length++] = tail.ranks[i];
    return list;
}

static struct list none, everyone;

/* Checks a group, and frees it and its list. */
static void settle(MPI_Group group, struct list expected) {
    CHECK_EQ(GET(int, MPI_Group_size, group), expected.length);
    CHECK_EQ(GET(int, MPI_Group_rank, group), place_in(expected, rank));
    int translated[size];
    MPI_Group_translate_ranks(group, expected.length, everyone.ranks, world, translated);
    CHECK_INTS(translated, expected.ranks, expected.length);
    MPI_Group_translate_ranks(world, size, everyone.ranks, group, translated);
    for (int member = 0; member < size; member++) CHECK_EQ(translated[member], place_in(expected, member));
    CHECK_EQ(GET(int, MPI_Group_compare, group, MPI_GROUP_EMPTY) == MPI_IDENT, expected.length == 0);
    MPI_Group_free(&group);
    CHECK(group == MPI_GROUP_NULL);
    free(expected.ranks);
}

static int compare(struct list a, struct list b) {
    if (a.length != b.length) return MPI_UNEQUAL;
    for (int i = 0; i < a.length; i++)
        if (place_in(b, a.ranks[i]) == MPI_UNDEFINED) return MPI_UNEQUAL;
    return memcmp(a.ranks, b.ranks, a.length * sizeof(int)) ? MPI_SIMILAR : MPI_IDENT;
}

static void set_operations(void) {
    for (int seed = 0; seed < 300; seed++) {
        describe("seed %d", seed);
        struct list a = random_list(2 * seed), b = random_list(2 * seed + 1);
        MPI_Group first = GROUP(incl, world, a.length, a.ranks),
                  second = GROUP(incl, world, b.length, b.ranks);
        CHECK_EQ(GET(int, MPI_Group_compare, first, second), compare(a, b));
        settle(GROUP(union, first, second), extend(a, b, false, a));
        settle(GROUP(intersection, first, second), extend(none, a, true, b));
        settle(GROUP(difference, first, second), extend(none, a, false, b));
        settle(GROUP(excl, world, a.length, a.ranks), extend(none, everyone, false, a));
        settle(first, a);
        settle(second, b);
    }
}

/* The even ranks upwards, then the odd ranks downwards. */
static void ranges(void) {
    int triplets[2][3] = {{0, size - 1, 2}, {size - 1 - size % 2, 1, -2}};
    for (int count = 1; count <= (size > 1 ? 2 : 1); count++) {
        struct list list = {0, zeroed(size, sizeof(int))};
        for (int member = 0; member < size; member += 2) list.ranks[list.length++] = member;
        for (int member = triplets[1][0]; count == 2 && member > 0; member -= 2)
            list.ranks[list.length++] = member;
        settle(GROUP(range_excl, world, count, triplets), extend(none, everyone, false, list));
        settle(GROUP(range_incl, world, count, triplets), list);
    }
    CHECK_EQ(GET(int, MPI_Group_translate_ranks, world, 1, INTS(MPI_PROC_NULL), world), MPI_PROC_NULL);
}

int main(void) {
    start();
    MPI_Comm_group(WORLD, &world);
    everyone.ranks = zeroed(size, sizeof(int));
    for (; everyone.length < size; everyone.length++) everyone.ranks[everyone.length] = everyone.length;
    RUN(set_operations);
    RUN(ranges);
    return finish();
}
