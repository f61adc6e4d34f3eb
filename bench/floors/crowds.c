/* Floors of more ranks than CPUs. The ranks are dealt out to the two, and each yields whenever it must wait. */
#define _GNU_SOURCE
#include "floors.h"

#include <sched.h>
#include <sys/mman.h>

struct count {
    _Alignas(2 * LINE) _Atomic uint64_t value;
};

/* A count for each rank and two more, and then `depth` boxes of `box` bytes for each rank. */
static struct count *counts;
static size_t mapped, box;
static int depth;
static uint64_t steps;
static int former_cpu;

static void prepare(struct work *work, int boxes, size_t blocks) {
    if (work->size % sizeof(double)) fail("the size must be a multiple of %zu", sizeof(double));
    if (ranks < 2) fail("needs two ranks or more");
    box = (blocks * work->size + LINE - 1) / LINE * LINE;
    depth = boxes;
    steps = 0;
    counts = share(mapped = (ranks + 2) * sizeof *counts + ranks * depth * box);
    work->out = allocate(box);
    work->in = allocate(box);
    work->cycle = ranks;
    former_cpu = sched_getcpu();
    pin(cpus[2 * rank / ranks]);
}

static void finish(struct work *work) {
    /* The next row finds the rank where its MPI left it. */
    unpin();
    pin(former_cpu);
    unpin();
    munmap(counts, mapped);
}

static char *box_of(int owner) { return (char *)&counts[ranks + 2] + (owner * depth + steps % depth) * box; }

static void yield_until(struct count *count, uint64_t value) {
    while (level(&count->value) < value) sched_yield();
}

/* The last rank of a CPU to arrive spins, since none of the others there can go on. */
static void arrive(void) {
    int half = 2 * rank / ranks, sizes[2] = {(ranks + 1) / 2, ranks / 2};
    if (++counts[ranks + half].value == steps * sizes[half]) await(&counts[ranks + !half].value, steps * sizes[!half]);
    for (half = 0; half < 2; half++) yield_until(&counts[ranks + half], steps * sizes[half]);
}

static void prepare_barrier(struct work *work) { prepare(work, 1, 0); }

static void barrier(struct work *work, uint64_t turn) {
    steps++;
    arrive();
}

/* No rank can get further ahead of the next than once around. */
static void prepare_ring(struct work *work) { prepare(work, ranks + 1, 1); }

static void ring(struct work *work, uint64_t turn) {
    int previous = (rank + ranks - 1) % ranks;
    steps++;
    write_lines(work->out, work->size, mark(turn, rank));
    memcpy(box_of(rank), work->out, work->size);
    raise_to(&counts[rank].value, steps);
    yield_until(&counts[previous], steps);
    memcpy(work->in, box_of(previous), work->size);
    check_lines(work->in, work->size, mark(turn, previous));
}

/* By a root's next turn, every other rank has had one, and so has read its box. */
static void prepare_bcast(struct work *work) { prepare(work, 1, 1); }

static void bcast(struct work *work, uint64_t turn) {
    int root = ++steps % ranks;
    if (rank == root) {
        write_lines(work->out, work->size, mark(turn, root));
        copy_lines(box_of(root), work->out, box);
        raise_to(&counts[root].value, steps);
    } else {
        yield_until(&counts[root], steps);
        copy_lines(work->out, box_of(root), box);
        check_lines(work->out, work->size, mark(turn, root));
    }
}

static void prepare_alltoall(struct work *work) { prepare(work, 2, ranks); }

static void alltoall(struct work *work, uint64_t turn) {
    size_t size = work->size;
    steps++;
    for (int to = 0; to < ranks; to++) write_lines(work->out + to * size, size, mark(turn, rank) + to);
    copy_lines(box_of(rank), work->out, box);
    arrive();
    for (int from = 0; from < ranks; from++) memcpy(work->in + from * size, box_of(from) + rank * size, size);
    for (int from = 0; from < ranks; from++) check_lines(work->in + from * size, size, mark(turn, from) + rank);
}

static void prepare_allreduce(struct work *work) { prepare(work, 2, 1); }

/* The ranks of each CPU add their terms to one box as they come. Its count is a lock, and says how many have. */
static void allreduce(struct work *work, uint64_t turn) {
    int half = 2 * rank / ranks, size = (ranks + !half) / 2;
    steps++;
    write_terms((double *)work->out, work->size / sizeof(double), turn);
    uint64_t count;
    while ((count = atomic_fetch_or(&counts[half].value, 1)) & 1) sched_yield();
    if (count / 2 % size == 0) copy_lines(box_of(half), work->out, box);
    else add_lines(box_of(half), box_of(half), work->out, box);
    raise_to(&counts[half].value, count + 2);
    arrive();
    add_lines(work->in, box_of(0), box_of(1), box);
    check_sums((double *)work->in, 0, work->size / sizeof(double), ranks, turn);
}

#define FLOOR(name, size) {"floor-crowded-" #name, size, ANY_RANKS, prepare_##name, name, .finish = finish}

const struct row crowd_floors[] = {
    FLOOR(barrier, NULL),     FLOOR(ring, "BYTES"),      FLOOR(bcast, "BYTES"),
    FLOOR(alltoall, "BYTES"), FLOOR(allreduce, "BYTES"), {0},
};
