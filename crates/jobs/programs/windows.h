/* Windows of every flavour, behind one face. */
#ifndef WINDOWS_H
#define WINDOWS_H

#include "check.h"

enum flavour { CREATED, CREATED_ON_MPI_MEMORY, ALLOCATED, DYNAMIC, FLAVOURS };

struct window {
    MPI_Win win;
    enum flavour flavour;
    void *base;
    MPI_Aint *starts; /* the displacement of each rank's first byte */
};

/* A window of so many zero bytes on each rank, which displacements count one by one. */
static inline struct window open_window(enum flavour flavour, size_t bytes) {
    struct window w = {.flavour = flavour, .starts = zeroed(size, sizeof(MPI_Aint))};
    if (flavour == CREATED_ON_MPI_MEMORY) MPI_Alloc_mem(bytes, MPI_INFO_NULL, &w.base);
    if (flavour == CREATED || flavour == DYNAMIC) w.base = zeroed(bytes, 1);
    if (flavour == ALLOCATED) {
        MPI_Win_allocate(bytes, 1, MPI_INFO_NULL, WORLD, &w.base, &w.win);
    } else if (flavour == DYNAMIC) {
        MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &w.win);
        MPI_Win_attach(w.win, w.base, bytes);
        MPI_Aint start = GET(MPI_Aint, MPI_Get_address, w.base);
        MPI_Allgather(&start, 1, MPI_AINT, w.starts, 1, MPI_AINT, WORLD);
    } else {
        MPI_Win_create(w.base, bytes, 1, MPI_INFO_NULL, WORLD, &w.win);
    }
    memset(w.base, 0, bytes);
    MPI_Barrier(WORLD);
    return w;
}

static inline void close_window(struct window w) {
    MPI_Win_free(&w.win);
    CHECK(w.win == MPI_WIN_NULL);
    if (w.flavour == CREATED_ON_MPI_MEMORY) MPI_Free_mem(w.base);
    if (w.flavour == CREATED || w.flavour == DYNAMIC) free(w.base);
    free(w.starts);
}

/* The two arguments that name a byte of a rank's window. */
#define AT(w, target, offset) (target), (w).starts[target] + (offset)

#define RUN_ON_WINDOWS(test, bytes) \
    for (enum flavour flavour = 0; flavour < FLAVOURS; flavour++) { \
        describe("%s on flavour %d", #test, flavour); \
        struct window w = open_window(flavour, bytes); \
        test(w); \
        close_window(w); \
    }

static inline MPI_Group group_of(int member) {
    MPI_Group world = GET(MPI_Group, MPI_Comm_group, WORLD);
    MPI_Group group = GET(MPI_Group, MPI_Group_incl, world, 1, &member);
    MPI_Group_free(&world);
    return group;
}

/* Makes every rank's accesses so far visible to loads, within an epoch of MPI_Win_lock_all. */
static inline void settle(struct window w) {
    MPI_Win_flush_all(w.win);
    MPI_Barrier(WORLD);
    MPI_Win_sync(w.win);
}

#endif
