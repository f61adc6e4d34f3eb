/* Two ranks trade long messages from addresses whose pages keep changing, and must never see the old ones.
 * Low thresholds must make these messages long. */
#define _GNU_SOURCE
#include <malloc.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

enum { BYTES = 132 * KIB, ROOM = 2 * BYTES, ROOMS = 16, PRIVATE = MAP_PRIVATE | MAP_ANONYMOUS };

static int turn;

static char *map(void *at, int flags, int file) {
    char *start = mmap(at, ROOM, PROT_READ | PROT_WRITE, flags, file, 0);
    CHECK(start != MAP_FAILED);
    return start;
}

/* A mark in each page is as telling as filling it, and much quicker under emulation. */
static void mark(char *bytes, int seed) {
    for (int at = 0; at < BYTES; at += 4 * KIB) fill(bytes + at, 8, seed + at);
}

static void check_marks(const char *bytes, int seed) {
    for (int at = 0; at < BYTES; at += 4 * KIB) CHECK_FILLED(bytes + at, 8, seed + at);
}

static void trade_marked(const char *out, char *in) {
    MPI_Sendrecv(out, BYTES, MPI_BYTE, right, 0, in, BYTES, MPI_BYTE, left, 0, WORLD, MPI_STATUS_IGNORE);
    check_marks(in, turn++ * size + left);
}

/* Sends from the first half of `room`, and receives in the second. */
static void trade(char *room) {
    mark(room, turn * size + rank);
    trade_marked(room, room + BYTES);
}

static void mapped_again(void) {
    char *room = map(NULL, PRIVATE, -1);
    trade(room), trade(room);
    munmap(room, ROOM);
    CHECK(map(room, PRIVATE | MAP_FIXED_NOREPLACE, -1) == room);
    trade(room);
    map(room, PRIVATE | MAP_FIXED, -1);
    trade(room);
    madvise(room + BYTES - 4 * KIB, 8 * KIB, MADV_DONTNEED);
    trade(room);
    char *other = map(NULL, PRIVATE, -1);
    trade(other);
    CHECK(mremap(other, ROOM, ROOM, MREMAP_MAYMOVE | MREMAP_FIXED, room) == room);
    trade(room);
    int segment = shmget(IPC_PRIVATE, ROOM, 0600);
    CHECK(shmat(segment, room, SHM_REMAP) == room);
    shmctl(segment, IPC_RMID, NULL);
    trade(room);
    shmdt(room);
}

/* First from mappings, and then from a heap that shrinks and grows. */
static void allocated_again(void) {
    mallopt(M_TRIM_THRESHOLD, 0);
    for (int round = 0; round < 4; round++) {
        mallopt(M_MMAP_THRESHOLD, round < 2 ? BYTES : 4 * ROOM);
        char *room = zeroed(ROOM, 1);
        trade(room);
        free(room);
        MPI_Alloc_mem(ROOM, MPI_INFO_NULL, &room);
        trade(room), trade(room);
        MPI_Free_mem(room);
    }
}

/* A file can lose its pages with no change to any mapping. */
static void truncated(void) {
    int file = memfd_create("room", 0);
    char *room = map(NULL, MAP_SHARED, file);
    for (int round = 0; round < 2; round++) {
        CHECK(ftruncate(file, 0) == 0 && ftruncate(file, ROOM) == 0);
        trade(room);
    }
    munmap(room, ROOM);
    close(file);
}

static void read_only(void) {
    char *room = map(NULL, PRIVATE, -1);
    for (int round = 0; round < 2; round++) {
        mprotect(room, BYTES, PROT_READ | PROT_WRITE);
        mark(room, turn * size + rank);
        mprotect(room, BYTES, PROT_READ);
        trade_marked(room, room + BYTES);
    }
    munmap(room, ROOM);
}

static void *replace(void *room) { return map(room, PRIVATE | MAP_FIXED, -1); }

/* This thread uses the new pages as soon as it sees them, while the other may still be in its system call. */
static void replaced_by_a_thread(void) {
    char *room = map(NULL, PRIVATE, -1);
    volatile char *sign = room + 100;
    for (int round = 0; round < 4; round++) {
        *sign = 1;
        pthread_t thread;
        pthread_create(&thread, NULL, replace, room);
        while (*sign) sched_yield();
        trade(room);
        pthread_join(thread, NULL);
    }
    munmap(room, ROOM);
}

/* The parent writes to its pages while the child lives, and the child keeps what they held. */
static void forked(void) {
    char *room = map(NULL, PRIVATE, -1), byte;
    int seed = turn * size + rank, gate[2], status;
    trade(room);
    CHECK_EQ(pipe(gate), 0);
    pid_t child = fork();
    if (child == 0) {
        close(gate[1]);
        CHECK_EQ(read(gate[0], &byte, 1), 0);
        check_marks(room, seed);
        _exit(munmap(room, ROOM));
    }
    mark(room + BYTES, 0);
    trade(room);
    close(gate[0]), close(gate[1]);
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    trade(room);
    munmap(room, ROOM);
}

static atomic_bool is_trading;

static void *fork_readers(void *rooms) {
    while (is_trading) {
        int status;
        pid_t child = fork();
        if (child == 0) _exit(madvise(rooms, ROOMS * ROOM, MADV_NORMAL)); /* It fails at any hole. */
        CHECK(waitpid(child, &status, 0) == child && status == 0);
    }
    return NULL;
}

/* A child that is made in the middle of a registration has all its pages too. */
static void forked_by_a_thread(void) {
    char *rooms = mmap(NULL, ROOMS * ROOM, PROT_READ | PROT_WRITE, PRIVATE, -1, 0);
    CHECK(rooms != MAP_FAILED);
    pthread_t thread;
    is_trading = true;
    pthread_create(&thread, NULL, fork_readers, rooms);
    for (int room = 0; room < ROOMS; room++) trade(rooms + room * ROOM);
    is_trading = false;
    pthread_join(thread, NULL);
    munmap(rooms, ROOMS * ROOM);
}

static long pinned_kib(void) {
    char status[4096] = "";
    FILE *file = fopen("/proc/self/status", "r");
    CHECK(fread(status, 1, sizeof status - 1, file) > 0);
    fclose(file);
    return atol(strstr(status, "VmPin:") + strlen("VmPin:"));
}

/* Memory that the program gives back is unpinned while it stays outside MPI. */
static void unpinned_while_computing(void) {
    long before = pinned_kib();
    char *room = map(NULL, PRIVATE, -1);
    trade(room);
    MPI_Barrier(WORLD);
    usleep(500000);
    long held = pinned_kib();
    munmap(room, ROOM);
    for (int waited_ms = 0; held > before && pinned_kib() >= held; usleep(10000)) CHECK((waited_ms += 10) < 100000);
}

/* Only an origin's later accesses can be the adapter's, and of its updates only some. */
static void in_windows(void) {
    for (int round = 0; round < 2; round++) {
        char *base, *room = map(NULL, PRIVATE, -1);
        MPI_Win win = GET(MPI_Win, MPI_Win_allocate, ROOM, 1, MPI_INFO_NULL, WORLD, &base);
        int64_t one = 1, seen[3], *counter = (int64_t *)(base + BYTES);
        trade(base), trade(base);
        *counter = 0;
        MPI_Barrier(WORLD);
        for (int64_t epoch = 0; epoch < 3; epoch++) {
            map(room, PRIVATE | MAP_FIXED, -1);
            mark(room, ++turn);
            MPI_Win_lock(MPI_LOCK_EXCLUSIVE, right, 0, win);
            MPI_Put(room, BYTES, MPI_BYTE, right, 0, BYTES, MPI_BYTE, win);
            MPI_Win_flush(right, win);
            MPI_Get(room + BYTES, BYTES, MPI_BYTE, right, 0, BYTES, MPI_BYTE, win);
            int64_t expected = 3 * epoch + 1, next = expected + 1;
            MPI_Fetch_and_op(&one, &seen[0], MPI_INT64_T, right, BYTES, MPI_SUM, win);
            MPI_Compare_and_swap(&next, &expected, &seen[1], MPI_INT64_T, right, BYTES, win);
            MPI_Fetch_and_op(&one, &seen[2], MPI_INT64_T, right, BYTES, MPI_PROD, win);
            MPI_Accumulate(&one, 1, MPI_INT64_T, right, BYTES, 1, MPI_INT64_T, MPI_SUM, win);
            MPI_Win_unlock(right, win);
            check_marks(room + BYTES, turn);
            for (int step = 0; step < LENGTH(seen); step++) CHECK_EQ(seen[step], 3 * epoch + step);
        }
        MPI_Win_free(&win);
        munmap(room, ROOM);
    }
}

int main(void) {
    GET(int, MPI_Init_thread, NULL, NULL, MPI_THREAD_FUNNELED);
    locate();
    MPI_Barrier(WORLD);
    RUN(forked); /* libibverbs counts registrations by address, so an earlier one could hide what it does. */
    RUN(forked_by_a_thread);
    RUN(mapped_again);
    RUN(allocated_again);
    RUN(truncated);
    RUN(read_only);
    RUN(replaced_by_a_thread);
    RUN(forked);
    RUN(unpinned_while_computing);
    RUN(in_windows);
    return finish();
}
