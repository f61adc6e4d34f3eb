/* Data with gaps. A row's `detail` is a `struct layout`. */
#ifndef LAYOUTS_H
#define LAYOUTS_H

#include "../harness/harness.h"

struct layout {
    /* Sets `type`, `blocks`, `block` and `stride` for the row's size. */
    void (*describe)(struct work *);
    /* Whether blocks start at uneven distances. */
    int irregular;
};

extern const struct layout vector_layout, face_layout;

void prepare_layout(struct work *work);

/* `write_lines` on each block of `out`, and `check_lines` on each of `in`. */
void write_blocks(struct work *work, uint64_t value);
void check_blocks(struct work *work, uint64_t value);

#endif
