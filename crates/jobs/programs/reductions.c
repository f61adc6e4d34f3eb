/* The collectives that reduce, in every form, with built-in and user operations. */
#include "check.h"

/* An item is `words` 32-bit words, of which those in the mask `used` belong to its type. */
static struct reduction {
    const char *name;
    int words, used;
    void (*combine)(const uint32_t *earlier, uint32_t *later);
    MPI_Datatype type;
    MPI_Op op;
} reduction;

enum { WIDEST = 4 };

static void add(const uint32_t *earlier, uint32_t *later) { *later += *earlier; }
static void toggle(const uint32_t *earlier, uint32_t *later) { *later ^= *earlier; }

/* Composes maps x -> ax + b, which do not commute. Words 0 and 2 are holes. */
static void compose(const uint32_t *earlier, uint32_t *later) {
    later[3] += later[1] * earlier[3];
    later[1] *= earlier[1];
}

/* Calls MPI, as a user's operation may. */
static void user_function(void *earlier, void *later, int *count, MPI_Datatype *type) {
    CHECK(*type == reduction.type);
    MPI_Aint lower, words = GET(MPI_Aint, MPI_Type_get_extent, *type, &lower) / 4;
    MPI_Datatype scratch = GET(MPI_Datatype, MPI_Type_dup, *type);
    MPI_Type_free(&scratch);
    for (int i = 0; i < *count; i++)
        reduction.combine((uint32_t *)earlier + i * words, (uint32_t *)later + i * words);
}

enum collective { REDUCE, ALLREDUCE, REDUCE_SCATTER, REDUCE_SCATTER_BLOCK, SCAN, EXSCAN };
static const char *const names[] = {"Reduce", "Allreduce", "Reduce_scatter", "Reduce_scatter_block",
                                    "Scan",   "Exscan"};

static MPI_Comm comm;
static int me, serial;

/* Values are odd, so that products keep all their bits. */
static void contribution(uint32_t *item, int owner, int index) {
    for (int word = 0; word < reduction.words; word++)
        if (reduction.used >> word & 1) item[word] = noise(serial * size + owner, index * WIDEST + word) | 1;
}

/* Checks `count` items against the ranks below `ranks` combined in order, from their item `first` on. */
static void check_items(const uint32_t *items, int count, int first, int ranks) {
    for (int i = 0; i < count; i++) {
        uint32_t result[WIDEST] = {0}, next[WIDEST] = {0};
        contribution(result, ranks - 1, first + i);
        for (int owner = ranks - 2; owner >= 0; owner--) {
            contribution(next, owner, first + i);
            reduction.combine(next, result);
        }
        CHECK_INTS((const int *)items + i * reduction.words, (int *)result, reduction.words);
    }
}

static void run_call(enum collective collective, int count, int root, bool in_place, bool nonblocking) {
    describe("%s by %s of %d items, root %d, in place %d, nonblocking %d", names[collective], reduction.name,
             count, root, in_place, nonblocking);
    serial++;
    int counts[size], total = count, first = 0, mine = count, ranks = size;
    if (collective == REDUCE_SCATTER || collective == REDUCE_SCATTER_BLOCK) {
        total = 0;
        for (int peer = 0; peer < size; total += counts[peer++]) {
            counts[peer] = collective == REDUCE_SCATTER ? count * ((peer + serial) % 3) : count;
            if (peer == me) first = total, mine = counts[peer];
        }
    }
    if (collective == REDUCE && me != root) mine = 0, in_place = false;
    if (collective == SCAN || collective == EXSCAN) ranks = me + (collective == SCAN);

    int item_bytes = 4 * reduction.words;
    uint32_t *input = zeroed(total, item_bytes), *output = zeroed(mine, item_bytes);
    for (int i = 0; i < total; i++) contribution(input + i * reduction.words, me, i);
    void *from = in_place ? MPI_IN_PLACE : input, *into = in_place ? input : output;

#define CALL(blocking_call, nonblocking_call, ...) \
    COLLECTIVE(nonblocking, blocking_call, nonblocking_call, from, __VA_ARGS__, comm)
    MPI_Datatype type = reduction.type;
    MPI_Op op = reduction.op;
    if (collective == REDUCE) CALL(MPI_Reduce, MPI_Ireduce, me == root ? into : NULL, count, type, op, root);
    if (collective == ALLREDUCE) CALL(MPI_Allreduce, MPI_Iallreduce, into, count, type, op);
    if (collective == REDUCE_SCATTER) CALL(MPI_Reduce_scatter, MPI_Ireduce_scatter, into, counts, type, op);
    if (collective == REDUCE_SCATTER_BLOCK)
        CALL(MPI_Reduce_scatter_block, MPI_Ireduce_scatter_block, into, count, type, op);
    if (collective == SCAN) CALL(MPI_Scan, MPI_Iscan, into, count, type, op);
    if (collective == EXSCAN) CALL(MPI_Exscan, MPI_Iexscan, into, count, type, op);

    if (ranks > 0) check_items(into, mine, first, ranks);
    CHECK_INTS((int *)output + mine * reduction.words, ((int[WIDEST]){0}), reduction.words);
    for (int i = 0; !in_place && i < total; i++) {
        uint32_t original[WIDEST] = {0};
        contribution(original, me, i);
        CHECK_INTS((int *)input + i * reduction.words, (int *)original, reduction.words);
    }
    free(input);
    free(output);
}

static void run_collective(enum collective collective) {
    static const int counts[] = {2, 1, 0, 3, 7, 8, 15, 64, 257, KIB, 2 * KIB + 1, 8 * KIB + 3};
    /* Reversed, so that rank order is not the world's. */
    MPI_Comm_split(WORLD, 0, -rank, &comm);
    MPI_Comm_rank(comm, &me);
    EACH(count, counts)
        for (int root = 0; root < (collective == REDUCE ? size : 1); root++)
            for (int variant = 0; variant < 4; variant++)
                run_call(collective, *count, root, variant & 1, variant & 2);

    bool scatters = collective == REDUCE_SCATTER || collective == REDUCE_SCATTER_BLOCK;
    int large = 3 * MIB / (4 * reduction.words) / (scatters ? size : 1) + 1;
    run_call(collective, large, size / 2, false, false);
    run_call(collective, large, size - 1, true, true);
    MPI_Comm_free(&comm);
}

static void every_reduction(void) {
    MPI_Datatype fields = GET(MPI_Datatype, MPI_Type_create_indexed_block, 2, 1, INTS(1, 3), MPI_UINT32_T);
    MPI_Datatype map = committed(GET(MPI_Datatype, MPI_Type_create_resized, fields, 0, 16));
    const struct reduction reductions[] = {
        {"MPI_SUM", 1, 0x1, add, MPI_UINT32_T, MPI_SUM},
        {"a commuting operation", 1, 0x1, toggle, MPI_UINT32_T,
         GET(MPI_Op, MPI_Op_create, user_function, true)},
        {"an ordered operation", 4, 0xa, compose, map, GET(MPI_Op, MPI_Op_create, user_function, false)},
    };
    EACH(it, reductions) {
        reduction = *it;
        CHECK_EQ(GET(int, MPI_Op_commutative, it->op), it->combine != compose);
        for (enum collective collective = REDUCE; collective <= EXSCAN; collective++)
            run_collective(collective);

        uint32_t items[2][WIDEST] = {0};
        for (int owner = 0; owner < 2; owner++) contribution(items[owner], owner, 0);
        MPI_Reduce_local(items[0], items[1], 1, it->type, it->op);
        check_items(items[1], 1, 0, 2);
    }
}

/* The terms differ so much in size that any change in the order of addition changes the bits. */
static void rounding_is_the_same_on_every_rank(void) {
    static const int counts[] = {1, 5, 100, 5 * KIB, 300 * KIB};
    EACH(count, counts) {
        describe("sum of %d doubles", *count);
        double *terms = zeroed(3 * *count, sizeof *terms), *sums = terms + *count,
               *first_sums = sums + *count;
        for (int i = 0; i < *count; i++)
            terms[i] = (int32_t)noise(rank, i) / (1.0 + (1u << noise(rank, i) % 31));
        MPI_Comm_dup(WORLD, &comm);
        for (int round = 0; round < (*count < 10 * KIB ? ROUNDS : 12); round++) {
            COLLECTIVE(round % 2, MPI_Allreduce, MPI_Iallreduce, terms, sums, *count, MPI_DOUBLE, MPI_SUM,
                       comm);
            memcpy(first_sums, sums, *count * sizeof *sums);
            MPI_Bcast(first_sums, *count, MPI_DOUBLE, 0, WORLD);
            CHECK(memcmp(sums, first_sums, *count * sizeof *sums) == 0);
        }
        MPI_Comm_free(&comm);
        free(terms);
    }
}

int main(void) {
    start();
    RUN(every_reduction);
    RUN(rounding_is_the_same_on_every_rank);
    return finish();
}
