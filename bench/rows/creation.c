/* Rows that make a communicator, a window or memory, and free it. */
#include "../harness/harness.h"

static void check_and_free(MPI_Comm comm, int expected_rank) {
    int found;
    MPI_Comm_rank(comm, &found);
    if (found != expected_rank) fail("is rank %d of the new communicator, not %d", found, expected_rank);
    MPI_Comm_free(&comm);
}

static void comm_dup(struct work *work, uint64_t turn) {
    MPI_Comm copy;
    MPI_Comm_dup(MPI_COMM_WORLD, &copy);
    check_and_free(copy, rank);
}

static void comm_idup(struct work *work, uint64_t turn) {
    MPI_Comm copy;
    MPI_Request request;
    MPI_Comm_idup(MPI_COMM_WORLD, &copy, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    check_and_free(copy, rank);
}

static void comm_split(struct work *work, uint64_t turn) {
    MPI_Comm reversed;
    MPI_Comm_split(MPI_COMM_WORLD, 0, ranks - rank, &reversed);
    MPI_Barrier(reversed);
    check_and_free(reversed, ranks - 1 - rank);
}

static void comm_split_type(struct work *work, uint64_t turn) {
    MPI_Comm host;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, rank, MPI_INFO_NULL, &host);
    check_and_free(host, rank);
}

static MPI_Group reversed_group(void) {
    MPI_Group world, reversed;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_range_incl(world, 1, (int[][3]){{ranks - 1, 0, -1}}, &reversed);
    MPI_Group_free(&world);
    return reversed;
}

static void comm_create(struct work *work, uint64_t turn) {
    MPI_Group group = reversed_group();
    MPI_Comm reversed;
    MPI_Comm_create(MPI_COMM_WORLD, group, &reversed);
    MPI_Group_free(&group);
    check_and_free(reversed, ranks - 1 - rank);
}

static void comm_create_group(struct work *work, uint64_t turn) {
    MPI_Group group = reversed_group();
    MPI_Comm reversed;
    MPI_Comm_create_group(MPI_COMM_WORLD, group, 0, &reversed);
    MPI_Group_free(&group);
    check_and_free(reversed, ranks - 1 - rank);
}

static void cart_create(struct work *work, uint64_t turn) {
    MPI_Comm ring;
    MPI_Cart_create(MPI_COMM_WORLD, 1, &ranks, (int[]){1}, 0, &ring);
    check_and_free(ring, rank);
}

static void graph_create(struct work *work, uint64_t turn) {
    MPI_Comm ring;
    int next = (rank + 1) % ranks, one = 1;
    MPI_Dist_graph_create(MPI_COMM_WORLD, 1, &rank, &one, &next, &one, MPI_INFO_NULL, 0, &ring);
    check_and_free(ring, rank);
}

static void prepare_halves(struct work *work) {
    if (ranks < 2) fail("needs two ranks or more");
    MPI_Comm_split(MPI_COMM_WORLD, rank >= ranks / 2, rank, &work->comm);
}

static void intercomm(struct work *work, uint64_t turn) {
    MPI_Comm bridge, merged;
    int high = rank >= ranks / 2;
    MPI_Intercomm_create(work->comm, 0, MPI_COMM_WORLD, high ? 0 : ranks / 2, 0, &bridge);
    MPI_Intercomm_merge(bridge, high, &merged);
    MPI_Comm_free(&bridge);
    check_and_free(merged, rank);
}

static void check_and_free_window(MPI_Win win, void *expected_base) {
    void *base;
    int found;
    MPI_Win_get_attr(win, MPI_WIN_BASE, &base, &found);
    if (!found || base != expected_base) fail("the window has a wrong base");
    MPI_Win_free(&win);
}

static void win_create(struct work *work, uint64_t turn) {
    MPI_Win win;
    MPI_Win_create(work->in, work->size, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    check_and_free_window(win, work->in);
}

static void win_allocate(struct work *work, uint64_t turn) {
    MPI_Win win;
    void *base;
    MPI_Win_allocate(work->size, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &win);
    check_and_free_window(win, base);
}

static void win_shared(struct work *work, uint64_t turn) {
    MPI_Win win;
    void *base;
    MPI_Win_allocate_shared(work->size, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &win);
    check_and_free_window(win, base);
}

static void win_dynamic(struct work *work, uint64_t turn) {
    MPI_Win win;
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_attach(win, work->in, work->size);
    MPI_Win_detach(win, work->in);
    check_and_free_window(win, MPI_BOTTOM);
}

static void alloc_mem(struct work *work, uint64_t turn) {
    char *memory;
    MPI_Alloc_mem(work->size, MPI_INFO_NULL, &memory);
    write_lines(memory, work->size, turn);
    MPI_Free_mem(memory);
}

const struct row creation_rows[] = {
    {"dup", NULL, ANY_RANKS, NULL, comm_dup},
    {"idup", NULL, ANY_RANKS, NULL, comm_idup},
    {"split", NULL, ANY_RANKS, NULL, comm_split},
    {"split-type", NULL, ANY_RANKS, NULL, comm_split_type},
    {"comm-create", NULL, ANY_RANKS, NULL, comm_create},
    {"comm-create-group", NULL, ANY_RANKS, NULL, comm_create_group},
    {"cart-create", NULL, ANY_RANKS, NULL, cart_create},
    {"graph-create", NULL, ANY_RANKS, NULL, graph_create},
    {"intercomm", NULL, ANY_RANKS, prepare_halves, intercomm},
    {"win-create", "BYTES", ANY_RANKS, prepare_buffers, win_create},
    {"win-allocate", "BYTES", ANY_RANKS, NULL, win_allocate},
    {"win-shared", "BYTES", ANY_RANKS, NULL, win_shared},
    {"win-dynamic", "BYTES", ANY_RANKS, prepare_buffers, win_dynamic},
    {"alloc-mem", "BYTES", ANY_RANKS, NULL, alloc_mem},
    {0},
};
