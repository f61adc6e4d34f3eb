/* Rows that stand for whole programs. */
#include "../harness/harness.h"

#include <stdio.h>

enum { SIDES = 4 };

/* Heat spreads over a torus, of which each rank has a square with a border of ghost cells. */
static struct {
    double *cells, *next, *weights;
    double total; /* what the dot product must be */
    int neighbours[SIDES];
} plate;

static void prepare_halo(struct work *work) {
    int edge = work->size, width = edge + 2, shape[2] = {0, 0};
    if (edge == 0) fail("the edge must be at least 1");
    MPI_Dims_create(ranks, 2, shape);
    MPI_Cart_create(MPI_COMM_WORLD, 2, shape, (int[]){1, 1}, 0, &work->comm);
    for (int axis = 0; axis < 2; axis++)
        MPI_Cart_shift(work->comm, axis, 1, &plate.neighbours[2 * axis], &plate.neighbours[2 * axis + 1]);
    MPI_Type_vector(edge, 1, width, MPI_DOUBLE, &work->type);
    MPI_Type_commit(&work->type);
    prepare_requests(work, 2 * SIDES);

    plate.cells = allocate_buffer(width * width * sizeof(double), sizeof(double));
    plate.next = allocate_buffer(width * width * sizeof(double), sizeof(double));
    plate.weights = allocate(width * sizeof(double));
    for (int x = 0; x < width; x++) plate.weights[x] = 1;
    plate.cells[width + 1] = 1000;
    plate.total = 1000.0 * ranks;
}

static void exchange_ghosts(struct work *work) {
    int edge = work->size, width = edge + 2;
    /* Above, below, left and right. A message's tag is the side that it leaves by. */
    int borders[SIDES] = {width + 1, edge * width + 1, width + 1, width + edge};
    int ghosts[SIDES] = {1, (edge + 1) * width + 1, width, width + edge + 1};
    int counts[2] = {edge, 1};
    MPI_Datatype types[2] = {MPI_DOUBLE, work->type};
    for (int side = 0; side < SIDES; side++)
        MPI_Irecv(plate.cells + ghosts[side], counts[side / 2], types[side / 2], plate.neighbours[side], side ^ 1,
                  work->comm, &work->requests[side]);
    for (int side = 0; side < SIDES; side++)
        MPI_Isend(plate.cells + borders[side], counts[side / 2], types[side / 2], plate.neighbours[side], side,
                  work->comm, &work->requests[SIDES + side]);
    MPI_Waitall(2 * SIDES, work->requests, MPI_STATUSES_IGNORE);
}

/* Every cell gains or loses a degree in each step, so a stale ghost shows in the total. */
static void halo(struct work *work, uint64_t turn) {
    int edge = work->size, width = edge + 2;
    double *cells = plate.cells, *next = plate.next, gain = turn % 2 ? 1 : -1, product = 0, total;
    exchange_ghosts(work);
    for (int y = 1; y <= edge; y++)
        for (int x = 1, at = y * width + 1; x <= edge; x++, at++) {
            next[at] = (cells[at] + cells[at - 1] + cells[at + 1] + cells[at - width] + cells[at + width]) * 0.2 + gain;
            product += next[at] * plate.weights[x];
        }
    MPI_Allreduce(&product, &total, 1, MPI_DOUBLE, MPI_SUM, work->comm);
    double error = total - (plate.total + gain * ranks * edge * edge);
    if (error * error > 1e-6) fail("the plate's heat is off by %g", error);
    plate.total = total;
    plate.cells = next;
    plate.next = cells;
}

static double proportional_kib(void) {
    FILE *sizes = fopen("/proc/self/smaps_rollup", "r");
    double kib = -1;
    for (char line[256]; sizes && fgets(line, sizeof line, sizes);) sscanf(line, "Pss: %lf", &kib);
    if (kib < 0) fail("cannot read /proc/self/smaps_rollup");
    fclose(sizes);
    return kib;
}

/* The mean over the ranks, the two buffers included. Earlier rows of the job count too. */
static double memory_after_alltoall(struct work *work) {
    size_t size = work->size;
    char *out = allocate(ranks * size), *in = allocate(ranks * size);
    for (int to = 0; to < ranks; to++) write_lines(out + to * size, size, mark(to, rank));
    MPI_Alltoall(out, size, MPI_BYTE, in, size, MPI_BYTE, MPI_COMM_WORLD);
    for (int from = 0; from < ranks; from++) check_lines(in + from * size, size, mark(rank, from));
    meet();
    double own = proportional_kib(), sum;
    meet();
    MPI_Allreduce(&own, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    return sum / ranks;
}

const struct row program_rows[] = {
    {"halo", "EDGE", ANY_RANKS, prepare_halo, halo},
    {"memory", "BYTES_A_PAIR", ANY_RANKS, .weigh = memory_after_alltoall},
    {0},
};
