/* Usage: PROGRAM N [CASE...]. Each case holds N things of one kind, so many that a cost of N squared would never end. */
#ifndef VOLUME_H
#define VOLUME_H

#include <sys/resource.h>

#include "files.h"

/* What a thing may take, with the program's own share and the request that uses it. Valgrind needs the slack. */
enum { BYTES_EACH = 3 * KIB, SLACK = 256 * MIB };

static int n, *out, *in;
static MPI_Request *requests;

#define UP(i) for (int i = 0; i < n; i++)
#define DOWN(i) for (int i = n - 1; i >= 0; i--)
/* Visits each index once, by strides that no search from either end can follow. */
#define SCATTERED(i) for (int step = 0, i = 0; step < n; step++, i = (i + 611953) % n)

#define CASE(test) {#test, test}

struct volume_case {
    const char *name;
    void (*test)(void);
};

static inline void wait_for(int count) { MPI_Waitall(count, requests, MPI_STATUSES_IGNORE); }

static inline void check_arrivals(void) {
    UP(i) CHECK_EQ(in[i], i);
    memset(in, -1, n * sizeof *in);
}

static inline void run_case(const struct volume_case *chosen) {
    describe("%s", chosen->name);
    chosen->test();
    MPI_Barrier(WORLD);
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    describe("%s, with a peak of %ld KiB", chosen->name, usage.ru_maxrss);
    CHECK(usage.ru_maxrss * KIB <= (long)n * BYTES_EACH + SLACK);
}

static inline int run_cases(int argc, char **argv, const struct volume_case *cases, int count) {
    start();
    CHECK(argc >= 2);
    n = atoi(argv[1]);
    out = zeroed(n, sizeof *out), in = zeroed(n, sizeof *in), requests = zeroed(2 * n, sizeof *requests);
    UP(i) out[i] = i;
    int named = 0;
    for (int i = 0; i < count; i++) {
        bool is_named = false;
        for (int word = 2; word < argc; word++) is_named |= strcmp(argv[word], cases[i].name) == 0;
        if (is_named || argc == 2) run_case(&cases[i]);
        named += is_named;
    }
    CHECK_EQ(named, argc - 2);
    return finish();
}

#endif
