/* Lines ranks up and times them through plain shared memory, so that the harness is the same on every MPI. */
#define _GNU_SOURCE
#include "harness.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

static struct {
    _Alignas(PAGE) _Atomic uint64_t ball;
    _Alignas(PAGE) _Atomic uint64_t arrivals;
    _Alignas(PAGE) _Atomic uint64_t overlaps; /* how many rank 1 has completed */
    struct {
        double start, end;
        long faults;
    } of[];
} *board;

void *share(size_t bytes) {
    int owner[2] = {getpid(), -1}; /* rank 0's process, and its descriptor */
    if (rank == 0) {
        owner[1] = must(memfd_create("bench", 0), "memfd_create");
        must(ftruncate(owner[1], (off_t)bytes), "ftruncate");
    }
    MPI_Bcast(owner, 2, MPI_INT, 0, MPI_COMM_WORLD);

    char path[64];
    snprintf(path, sizeof path, "/proc/%d/fd/%d", owner[0], owner[1]);
    int file = open(path, O_RDWR);
    if (file < 0) fail("cannot open %s: %s", path, strerror(errno));
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, file, 0);
    if (memory == MAP_FAILED) fail("cannot map %s: %s", path, strerror(errno));
    close(file);
    return memory;
}

void join_ranks(void) { board = share(sizeof *board + ranks * sizeof *board->of); }

static _Thread_local cpu_set_t former_cpus;

void pin(int cpu) {
    cpu_set_t only;
    must(sched_getaffinity(0, sizeof former_cpus, &former_cpus), "sched_getaffinity");
    CPU_ZERO(&only);
    CPU_SET(cpu, &only);
    if (sched_setaffinity(0, sizeof only, &only) < 0) fail("cannot run on CPU %d: %s", cpu, strerror(errno));
}

void unpin(void) { must(sched_setaffinity(0, sizeof former_cpus, &former_cpus), "sched_setaffinity"); }

double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec * 1e-9;
}

void meet(void) {
    static uint64_t expected;
    expected += ranks;
    board->arrivals++;
    for (double arrived = now(), polled = arrived; board->arrivals < expected;) {
        /* A late rank may need this CPU, or the driver may, to wake it. */
        if (ranks > 2 || now() - arrived > 50e-6) sched_yield();
        /* A late rank may need something that this rank's MPI has queued. */
        if (now() - polled > 1e-3) {
            int found;
            MPI_Iprobe(MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
            polled = now();
        }
    }
}

double span(double start, double end) {
    board->of[rank].start = start;
    board->of[rank].end = end;
    meet();
    for (int other = 0; other < ranks; other++) {
        if (board->of[other].start < start) start = board->of[other].start;
        if (board->of[other].end > end) end = board->of[other].end;
    }
    meet();
    return end - start;
}

long page_faults(void) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    board->of[rank].faults = usage.ru_minflt;
    meet();
    long faults = 0;
    for (int other = 0; other < ranks; other++) faults += board->of[other].faults;
    meet();
    return faults;
}

void complete(struct work *work, MPI_Request *request) {
    static const double LONGEST_COMPUTATION = 0.01;
    static uint64_t overlaps;
    if (work->row->form != OVERLAPPED) {
        MPI_Wait(request, MPI_STATUS_IGNORE);
        return;
    }
    overlaps++;
    if (rank == 0)
        for (double start = now(); board->overlaps < overlaps && now() - start < LONGEST_COMPUTATION;) {}
    MPI_Wait(request, MPI_STATUS_IGNORE);
    if (rank == 1) board->overlaps = overlaps;
}

static int ascending(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

double hop(void) {
    enum { BURSTS = 5, TRIPS = 20 };
    static uint64_t trips;
    double bursts[BURSTS];
    for (int burst = 0; burst < BURSTS; burst++) {
        double start = now();
        for (int trip = 0; trip < TRIPS; trip++) {
            uint64_t mine = 2 * trips++ + rank;
            while (atomic_load_explicit(&board->ball, memory_order_acquire) != mine) {}
            atomic_store_explicit(&board->ball, mine + 1, memory_order_release);
        }
        bursts[burst] = (now() - start) / (2 * TRIPS);
    }
    /* The median, since an interrupt spoils the burst that it lands in. */
    qsort(bursts, BURSTS, sizeof *bursts, ascending);
    return bursts[BURSTS / 2];
}
