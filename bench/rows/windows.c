/* One-sided operations from rank 0 on rank 1, which waits inside MPI meanwhile. */
#include "rows.h"

#include <string.h>

static char *window;
/* How many steps have gone to the window. */
static uint64_t steps;

static void open_epoch(struct work *work) {
    steps = 0;
    memset(window, 0, work->size);
    work->out = allocate(work->size);
    MPI_Win_lock_all(0, work->win);
    MPI_Win_sync(work->win);
    MPI_Barrier(MPI_COMM_WORLD);
}

static void prepare_allocated(struct work *work) {
    if (work->size < 8) work->size = 8;
    MPI_Win_allocate(work->size, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window, &work->win);
    open_epoch(work);
}

static void prepare_created(struct work *work) {
    if (work->size < 8) work->size = 8;
    window = work->in = allocate(work->size);
    MPI_Win_create(window, work->size, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &work->win);
    open_epoch(work);
}

static void prepare_ones(struct work *work) {
    prepare_allocated(work);
    for (size_t i = 0; i < work->size / sizeof(double); i++) ((double *)work->out)[i] = 1;
}

static void put(struct work *work, uint64_t turn) {
    steps++;
    if (rank != 0) return;
    write_lines(work->out, work->size, steps);
    MPI_Put(work->out, work->size, MPI_BYTE, 1, 0, work->size, MPI_BYTE, work->win);
    MPI_Win_flush(1, work->win);
}

static void fetch_add(struct work *work, uint64_t turn) {
    steps++;
    if (rank != 0) return;
    uint64_t one = 1, before;
    MPI_Fetch_and_op(&one, &before, MPI_UINT64_T, 1, 0, MPI_SUM, work->win);
    MPI_Win_flush(1, work->win);
    if (before != steps - 1) fail("fetched a wrong count");
}

static void accumulate(struct work *work, uint64_t turn) {
    steps++;
    if (rank != 0) return;
    int count = work->size / sizeof(double);
    MPI_Accumulate(work->out, count, MPI_DOUBLE, 1, 0, count, MPI_DOUBLE, MPI_SUM, work->win);
    MPI_Win_flush(1, work->win);
}

/* Says whether this is the target, once it can see all that the origin has done. */
static int serve(struct work *work) {
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Win_sync(work->win);
    return rank == 1;
}

static void check_steps(struct work *work) {
    if (serve(work)) check_lines(window, work->size, steps);
}

static void check_sums(struct work *work) {
    if (!serve(work)) return;
    for (size_t at = 0; at + sizeof(double) <= (size_t)work->size; at += LINE)
        if (*(double *)(window + at) != steps) fail("wrong sum at byte %zu", at);
}

const struct row window_rows[] = {
    {"put-allocated", "BYTES", TWO_RANKS, prepare_allocated, put, check_steps},
    {"put-created", "BYTES", TWO_RANKS, prepare_created, put, check_steps},
    {"fetch-add-allocated", NULL, TWO_RANKS, prepare_allocated, fetch_add, check_steps},
    {"fetch-add-created", NULL, TWO_RANKS, prepare_created, fetch_add, check_steps},
    {"accumulate", "BYTES", TWO_RANKS, prepare_ones, accumulate, check_sums},
    {0},
};
