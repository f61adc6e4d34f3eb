/* The collectives that sum doubles. A row's size is that of one rank's result. */
#include "forms.h"

struct reduction {
    call *call;
    /* Which ranks get which sums. */
    enum { AT_ROOT, EVERYWHERE, SCATTERED, UP_TO_SELF, BELOW_SELF } result;
};

static int count, *counts;
static MPI_Op own_sum = MPI_OP_NULL;

#define SUM work->out, work->in, count, MPI_DOUBLE, MPI_SUM

CALL(reduce, Reduce, Ireduce, SUM, root, work->comm)
CALL(allreduce, Allreduce, Iallreduce, SUM, work->comm)
CALL(in_place, Allreduce, Iallreduce, MPI_IN_PLACE, work->out, count, MPI_DOUBLE, MPI_SUM, work->comm)
CALL(user, Allreduce, Iallreduce, work->out, work->in, count, MPI_DOUBLE, own_sum, work->comm)
CALL(scatter, Reduce_scatter, Ireduce_scatter, work->out, work->in, counts, MPI_DOUBLE, MPI_SUM, work->comm)
CALL(scatter_block, Reduce_scatter_block, Ireduce_scatter_block, SUM, work->comm)
CALL(scan, Scan, Iscan, SUM, work->comm)
CALL(exscan, Exscan, Iexscan, SUM, work->comm)

static void add(void *terms, void *sums, int *length, MPI_Datatype *type) {
    for (int at = 0; at < *length; at++) ((double *)sums)[at] += ((double *)terms)[at];
}

static long term_count(const struct reduction *reduction) {
    return reduction->result == SCATTERED ? (long)ranks * count : count;
}

static void prepare(struct work *work) {
    const struct reduction *reduction = work->row->detail;
    if (work->size % sizeof(double)) fail("the size must be a multiple of %zu", sizeof(double));
    if (own_sum == MPI_OP_NULL) MPI_Op_create(add, 1, &own_sum);
    count = work->size / sizeof(double);
    counts = allocate(ranks * sizeof *counts);
    for (int at = 0; at < ranks; at++) counts[at] = count;
    work->out = allocate_buffer(term_count(reduction) * sizeof(double), sizeof(double));
    work->in = reduction->call == in_place ? work->out : allocate_buffer(work->size, sizeof(double));
    prepare_form(work, reduction->call, reduction->result == AT_ROOT);
}

static void step(struct work *work, uint64_t turn) {
    const struct reduction *reduction = work->row->detail;
    int root = root_of(work, turn), addends = ranks;
    if (reduction->result == AT_ROOT && rank != root) addends = 0;
    if (reduction->result == UP_TO_SELF) addends = rank + 1;
    if (reduction->result == BELOW_SELF) addends = rank;
    write_terms((double *)work->out, term_count(reduction), turn);
    run_form(work, reduction->call, root);
    long from = reduction->result == SCATTERED ? (long)rank * count : 0;
    if (addends) check_sums((double *)work->in, from, count, addends, turn);
}

#define FIELDS(...) prepare, step, .detail = &(const struct reduction){__VA_ARGS__}
#define REDUCTION(name, ...) FORMS(name, "BYTES", ANY_RANKS, FIELDS(__VA_ARGS__))

const struct row reduction_rows[] = {
    REDUCTION("reduce", reduce, AT_ROOT),
    REDUCTION("allreduce", allreduce, EVERYWHERE),
    REDUCTION("allreduce-in-place", in_place, EVERYWHERE),
    REDUCTION("allreduce-user", user, EVERYWHERE),
    REDUCTION("reduce-scatter", scatter, SCATTERED),
    REDUCTION("reduce-scatter-block", scatter_block, SCATTERED),
    REDUCTION("scan", scan, UP_TO_SELF),
    REDUCTION("exscan", exscan, BELOW_SELF),
    {"iallreduce-overlap", "BYTES", TWO_RANKS, FIELDS(allreduce, EVERYWHERE), .form = OVERLAPPED},
    {0},
};
