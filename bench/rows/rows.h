/* What a row is, and what rows may use. */
#ifndef ROWS_H
#define ROWS_H

#include <mpi.h>
#include <stddef.h>
#include <stdint.h>

enum { LINE = 64, PAGE = 4096 };

/* One row's state. The harness frees what `prepare` leaves here. */
struct work {
    int size; /* the number after the colon */
    int operations; /* how many a step is divided by */
    char *out, *in;
    MPI_Request *requests;
    MPI_Win win; /* in an epoch of MPI_Win_lock_all */
    MPI_Datatype type;
    size_t blocks, block, stride; /* where `type` has data, in bytes */
};

struct row {
    const char *name;
    const char *size; /* what the size counts, or NULL if the row takes none */
    enum { ANY_RANKS, TWO_RANKS } ranks;
    void (*prepare)(struct work *); /* optional */
    /* Every rank passes the same `turn`, which goes up by one each step. */
    void (*step)(struct work *, uint64_t turn);
    void (*conclude)(struct work *); /* optional; it follows each run of steps, and is timed with them */
    void (*finish)(struct work *); /* optional; it follows the last sample, and is not timed */
};

/* Each ends with a row that has no name. */
extern const struct row message_rows[], collective_rows[], window_rows[], file_rows[], floor_rows[], socket_rows[];

extern int rank, ranks;

_Noreturn void fail(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Page-aligned memory from posix_memalign. */
void *allocate(size_t bytes);

/* Gives `out` and `in` the row's size in bytes. */
void prepare_buffers(struct work *work);

/* `prepare_buffers`, for a step that is a round trip and is reported one way. */
void prepare_round_trip(struct work *work);

/* Zeroed memory that all ranks map, and that does not come from the MPI. Collective. */
void *share(size_t bytes);

/* Returns once every rank has called it. The MPI takes no part. */
void meet(void);

/* Keeps this thread on one CPU. */
void pin(int cpu);

/* Seconds on a clock that all ranks share. */
double now(void);

/* Seconds from the earliest start to the latest end of any rank. Collective. */
double span(double start, double end);

/* Seconds that a cache line takes to go from one of two ranks to the other. Collective. */
double hop(void);

/* Sets up `meet`, `span` and `hop`. Collective. */
void join_ranks(void);

/* A value that differs by turn and by sender, so stale or misdirected data is noticed. */
static inline uint64_t mark(uint64_t turn, int sender) { return turn * 1000003 + (uint64_t)sender * 1009; }

/* Writes to every cache line: a word where one fits, or else a byte. */
static inline void write_lines(char *buffer, size_t bytes, uint64_t value) {
    size_t at = 0;
    for (; at + sizeof value <= bytes; at += LINE) *(uint64_t *)(buffer + at) = value++;
    if (at < bytes) buffer[at] = (char)value;
}

/* Reads every cache line, and ends the job unless it holds what `write_lines` wrote. */
static inline void check_lines(const char *buffer, size_t bytes, uint64_t value) {
    uint64_t difference = 0;
    size_t at = 0;
    for (; at + sizeof value <= bytes; at += LINE) difference |= *(const uint64_t *)(buffer + at) ^ value++;
    if (at < bytes) difference |= buffer[at] != (char)value;
    if (difference) fail("wrong data in a message of %zu bytes", bytes);
}

#endif
