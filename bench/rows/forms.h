/* Makes the blocking, nonblocking and persistent rows of a collective from one description of it. */
#ifndef FORMS_H
#define FORMS_H

#include "../harness/harness.h"

/* Runs the collective, or for a PERSISTENT row makes its request for this root. */
typedef void call(struct work *work, int root);

/* Defines a `call`. The arguments end with the communicator. */
#define CALL(name, Blocking, Nonblocking, ...)                                                             \
    static void name(struct work *work, int root) {                                                        \
        MPI_Request *request = &work->requests[root];                                                      \
        if (work->row->form == BLOCKING) MPI_##Blocking(__VA_ARGS__);                                      \
        else if (work->row->form == PERSISTENT) MPI_##Blocking##_init(__VA_ARGS__, MPI_INFO_NULL, request); \
        else MPI_##Nonblocking(__VA_ARGS__, request);                                                      \
    }

/* The three rows. What follows `name` are the other fields of a `struct row`. */
#define FORMS(name, ...) \
    {name, __VA_ARGS__}, {"i" name, __VA_ARGS__, .form = NONBLOCKING}, {name "-init", __VA_ARGS__, .form = PERSISTENT}

/* The root rotates, so that it cannot run ahead of the other ranks, nor they of it. */
static inline void prepare_form(struct work *work, call *call, int rooted) {
    work->cycle = rooted ? ranks : 1;
    prepare_requests(work, work->cycle);
    if (work->row->form == PERSISTENT)
        for (int root = 0; root < work->cycle; root++) call(work, root);
}

static inline int root_of(struct work *work, uint64_t turn) { return work->cycle == 1 ? 0 : turn % work->cycle; }

static inline void run_form(struct work *work, call *call, int root) {
    if (work->row->form == PERSISTENT) MPI_Start(&work->requests[root]);
    else call(work, root);
    if (work->row->form != BLOCKING) complete(work, &work->requests[root]);
}

#endif
