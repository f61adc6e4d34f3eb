/* What a row is, and what rows may use. */
#ifndef HARNESS_H
#define HARNESS_H

#include <mpi.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

enum { LINE = 64, PAGE = 4096 };

/* How a row calls an operation. OVERLAPPED is NONBLOCKING, while rank 0 computes. */
enum form { BLOCKING, NONBLOCKING, PERSISTENT, OVERLAPPED };

/* One row's state. The harness frees what `prepare` leaves here. */
struct work {
    const struct row *row;
    int size;       /* the number after the colon */
    int operations; /* how many a step is divided by */
    int cycle;      /* after how many steps the row touches no new memory */
    char *out, *in;
    MPI_Request *requests;
    int request_count;
    MPI_Comm comm;
    MPI_Datatype type;
    size_t blocks, block, stride; /* where the buffers have data, in bytes */
};

struct row {
    const char *name;
    const char *size; /* what the size counts, or NULL if the row takes none */
    enum { ANY_RANKS, ONE_RANK, TWO_RANKS } ranks;
    void (*prepare)(struct work *); /* optional */
    /* Every rank passes the same `turn`, which goes up by one each step. */
    void (*step)(struct work *, uint64_t turn);
    void (*conclude)(struct work *); /* optional; it follows each run of steps, and is timed with them */
    void (*finish)(struct work *);   /* optional; it follows the last sample, and is not timed */
    /* What tells apart rows that share their functions. */
    enum form form;
    const void *detail;
    /* In place of `step`, for a row that is not timed. It returns KiB. */
    double (*weigh)(struct work *);
};

/* The whole program. Each family ends with a row that has no name, and `families` with NULL. */
int run_rows(int argc, char **argv, const struct row *const *families);

/* The same for rows in other languages. A step does so many `operations`, each on `bytes`. */
typedef void foreign_step(int bytes, int turn);
void add_row(const char *name, int sized, int operations, foreign_step *step);
int run_added_rows(int argc, char **argv);

extern int rank, ranks;

/* The two CPUs to run on. */
extern int cpus[2];

_Noreturn void fail(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Returns the result of a system call, and ends the job if it is negative. */
long must(long result, const char *call);

/* Opens a new file in TMPDIR, and gives its name. */
int create_file(char name[PAGE]);

/* Memory */

/* Where the running row's buffers come from. */
extern enum origin { ALIGNED, UNALIGNED, ALLOC_MEM } origin;

/* Zeroed, page-aligned memory that lasts until the row ends. */
void *allocate(size_t bytes);

/* The same, but from `origin`, for elements of `alignment` bytes. */
void *allocate_buffer(size_t bytes, size_t alignment);

/* Frees all that the two have returned. */
void release_memory(void);

/* Gives `out` and `in` the row's size in bytes. */
void prepare_buffers(struct work *work);

/* `prepare_buffers`, for a step that is a round trip and is reported one way. */
void prepare_round_trip(struct work *work);

/* Gives `requests` so many null ones. */
void prepare_requests(struct work *work, int count);

/* Gives `out` and `in` room for messages that are in flight together, each of which starts a cache line. */
void prepare_window(struct work *work, int messages, size_t bytes);

/* `prepare_window`, with as many messages of the row's size as a stream has in flight. */
void prepare_stream(struct work *work);

/* Ranks */

/* Zeroed memory that all ranks map, and that does not come from the MPI. Collective. */
void *share(size_t bytes);

/* Returns once every rank has called it. The MPI takes no part. */
void meet(void);

/* Keeps this thread on one CPU. */
void pin(int cpu);

/* Undoes this thread's last `pin`. */
void unpin(void);

/* Seconds on a clock that all ranks share. */
double now(void);

/* Seconds from the earliest start to the latest end of any rank. Collective. */
double span(double start, double end);

/* How many pages all ranks have touched for the first time. Collective. */
long page_faults(void);

/* Seconds that a cache line takes to go from one of two ranks to the other. Collective. */
double hop(void);

/* Waits for a request. In an OVERLAPPED row, rank 0 first computes until rank 1's wait is over, or for 10 ms. */
void complete(struct work *work, MPI_Request *request);

/* Sets up the above. Collective. */
void join_ranks(void);

/* Prints the samples of a prepared row: up to `samples`, each of about `seconds`. Collective. */
void measure(const char *word, struct work *work, int samples, double seconds);

/* Data */

/* A value that differs by turn and by sender, so stale or misdirected data is noticed. */
static inline uint64_t mark(uint64_t turn, int sender) { return turn * 1000003 + (uint64_t)sender * 1009; }

typedef uint64_t unaligned_word __attribute__((aligned(1), may_alias));

/* Writes to every cache line: a word where one fits, or else a byte. */
static inline void write_lines(char *buffer, size_t bytes, uint64_t value) {
    size_t at = 0;
    for (; at + sizeof value <= bytes; at += LINE) *(unaligned_word *)(buffer + at) = value++;
    if (at < bytes) buffer[at] = (char)value;
}

/* Reads every cache line, and ends the job unless it holds what `write_lines` wrote. */
static inline void check_lines(const char *buffer, size_t bytes, uint64_t value) {
    uint64_t difference = 0;
    size_t at = 0;
    for (; at + sizeof value <= bytes; at += LINE) difference |= *(const unaligned_word *)(buffer + at) ^ value++;
    if (at < bytes) difference |= buffer[at] != (char)value;
    if (difference) fail("wrong data in a message of %zu bytes", bytes);
}

enum { DOUBLES_A_LINE = LINE / sizeof(double) };

/* Writes this rank's term of a sum to every cache line. Terms are small and whole, so any order is exact. */
static inline void write_terms(double *terms, long count, uint64_t turn) {
    long first = turn % 1000003 + rank;
    for (long at = 0; at < count; at += DOUBLES_A_LINE) terms[at] = first + at;
}

/* Checks the sums of what the first `addends` ranks wrote. `sums` starts with element `from`. */
static inline void check_sums(const double *sums, long from, long count, long addends, uint64_t turn) {
    long first = turn % 1000003 + from, of_ranks = addends * (addends - 1) / 2;
    for (long at = -from & (DOUBLES_A_LINE - 1); at < count; at += DOUBLES_A_LINE)
        if (sums[at] != (first + at) * addends + of_ranks) fail("wrong sum in element %ld", at);
}

#endif
