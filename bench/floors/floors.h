/* The same work with no MPI: what the hardware allows. */
#ifndef FLOORS_H
#define FLOORS_H

#include "../harness/harness.h"

#include <stdatomic.h>

/* A page of its own keeps the prefetcher from fetching one flag along with another. */
struct flag {
    _Alignas(PAGE) _Atomic uint64_t value;
};

static inline void raise_to(_Atomic uint64_t *flag, uint64_t value) {
    atomic_store_explicit(flag, value, memory_order_release);
}

static inline uint64_t level(_Atomic uint64_t *flag) { return atomic_load_explicit(flag, memory_order_acquire); }

/* A reader that asks again at once takes the line back before its writer has finished with it. */
static inline void relax(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#else
    __asm__ volatile("isb");
#endif
}

static inline uint64_t await(_Atomic uint64_t *flag, uint64_t value) {
    uint64_t seen;
    while ((seen = level(flag)) < value) relax();
    return seen;
}

struct blocks {
    char *start;
    size_t stride;
};

/* These work on whole cache lines. The second writes past the caches, to blocks that start a line. */
void copy_blocks(struct blocks to, struct blocks from, size_t block, size_t count);
void stream_blocks(struct blocks to, struct blocks from, size_t block, size_t count);
void add_lines(char *sums, const char *left, const char *right, size_t bytes);

static inline void copy_lines(char *to, char *from, size_t bytes) {
    copy_blocks((struct blocks){to}, (struct blocks){from}, bytes, 1);
}

#endif
