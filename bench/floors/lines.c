/* Vector loops. Between cores that share no cache, they are quicker than the C library's `rep movsb`. */
#include "floors.h"

#if defined(__x86_64__)
#include <immintrin.h>
#define WIDE __attribute__((target("avx")))
#define STREAM(to, half) _mm256_stream_pd((double *)(to), half)
#define FINISH_STREAMING() _mm_sfence()
#else
#define WIDE
#define STREAM(to, half) (*(to) = (half))
#define FINISH_STREAMING()
#endif

typedef double half_line __attribute__((vector_size(LINE / 2), aligned(1), may_alias));

#define HALVES(buffer, at) ((half_line *)((buffer) + (at)))

static inline WIDE void move(struct blocks to, struct blocks from, size_t block, size_t count, int streams) {
    for (; count--; to.start += to.stride, from.start += from.stride)
        for (size_t at = 0; at < block; at += LINE) {
            half_line *line = HALVES(to.start, at), low = HALVES(from.start, at)[0], high = HALVES(from.start, at)[1];
            if (streams) STREAM(line, low), STREAM(line + 1, high);
            else line[0] = low, line[1] = high;
            /* This keeps the compiler from making the loop a call of memcpy. */
            __asm__ volatile("" ::: "memory");
        }
}

WIDE void copy_blocks(struct blocks to, struct blocks from, size_t block, size_t count) {
    move(to, from, block, count, 0);
}

WIDE void stream_blocks(struct blocks to, struct blocks from, size_t block, size_t count) {
    move(to, from, block, count, 1);
    FINISH_STREAMING();
}

WIDE void add_lines(char *sums, const char *left, const char *right, size_t bytes) {
    for (size_t at = 0; at < bytes; at += LINE) {
        HALVES(sums, at)[0] = HALVES(left, at)[0] + HALVES(right, at)[0];
        HALVES(sums, at)[1] = HALVES(left, at)[1] + HALVES(right, at)[1];
    }
}
