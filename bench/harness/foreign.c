/* Takes rows for two ranks from a program in another language, which has buffers of its own. */
#include "harness.h"

#include <stdlib.h>

enum { MOST_ROWS = 32, MOST_BYTES = 1 << 20 };

static struct row rows[MOST_ROWS + 1];
static struct foreign {
    int operations;
    foreign_step *step;
} details[MOST_ROWS];

static void prepare(struct work *work) {
    if (work->row->size && (work->size == 0 || work->size > MOST_BYTES || work->size % sizeof(double)))
        fail("the size must be a multiple of %zu, up to %d", sizeof(double), MOST_BYTES);
    work->operations = ((const struct foreign *)work->row->detail)->operations;
}

static void step(struct work *work, uint64_t turn) {
    ((const struct foreign *)work->row->detail)->step(work->size, turn % 1000003);
}

void add_row(const char *name, int sized, int operations, foreign_step *foreign) {
    static int added;
    if (added == MOST_ROWS) abort();
    details[added] = (struct foreign){operations, foreign};
    const char *size = sized ? "BYTES" : NULL;
    rows[added] = (struct row){strdup(name), size, TWO_RANKS, prepare, step, .detail = &details[added]};
    added++;
}

int run_added_rows(int argc, char **argv) { return run_rows(argc, argv, (const struct row *const[]){rows, NULL}); }
