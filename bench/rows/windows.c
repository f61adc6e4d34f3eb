/* One-sided accesses from rank 0 to the last rank. The others wait inside MPI meanwhile. */
#include "../harness/harness.h"

enum access { PUT, PUT_STRIDED, GET, ACCUMULATE, GET_ACCUMULATE, FETCH_ADD, COMPARE_SWAP };
enum memory { ALLOCATED, CREATED };
/* What surrounds each access. FLUSH has one epoch of MPI_Win_lock_all for them all. */
enum epoch { FLUSH, LOCK, FENCE, PSCW };

struct kind {
    enum access access;
    enum memory memory;
    enum epoch epoch;
};

static MPI_Win win;
static char *window;
static int target, doubles;
/* For PSCW: the target at the origin, and the origin elsewhere. */
static MPI_Group partner;
/* How many steps have gone to the window. */
static uint64_t steps;

static void prepare(struct work *work) {
    const struct kind *kind = work->row->detail;
    if (ranks < 2) fail("needs two ranks or more");
    if (!work->row->size) work->size = sizeof(uint64_t);
    steps = 0;
    target = ranks - 1;
    doubles = work->size / sizeof(double);
    size_t alignment = kind->access <= GET ? 1 : sizeof(double);
    work->out = allocate_buffer(work->size, alignment);
    work->in = allocate_buffer(work->size, alignment);
    for (int at = 0; kind->access >= ACCUMULATE && at < doubles; at++) ((double *)work->out)[at] = 1;
    if (kind->access == PUT_STRIDED) {
        if (work->size % LINE) fail("the size must be a multiple of %d", LINE);
        MPI_Type_vector(work->size / LINE, LINE / 2, LINE, MPI_BYTE, &work->type);
        MPI_Type_commit(&work->type);
    }

    MPI_Group world;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_incl(world, 1, &(int){rank == 0 ? target : 0}, &partner);
    MPI_Group_free(&world);

    if (kind->memory == ALLOCATED) {
        MPI_Win_allocate(work->size, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window, &win);
    } else {
        window = allocate_buffer(work->size, alignment);
        MPI_Win_create(window, work->size, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    }
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank, 0, win);
    memset(window, 0, work->size);
    if (kind->access == GET) write_lines(window, work->size, mark(1, rank));
    MPI_Win_unlock(rank, win);
    MPI_Barrier(MPI_COMM_WORLD);
    if (kind->epoch == FLUSH) MPI_Win_lock_all(0, win);
    if (kind->epoch == FENCE) MPI_Win_fence(0, win);
}

static inline void start_access(struct work *work, enum access access) {
    static uint64_t one = 1, previous;
    switch (access) {
    case PUT:
        write_lines(work->out, work->size, steps);
        MPI_Put(work->out, work->size, MPI_BYTE, target, 0, work->size, MPI_BYTE, win);
        break;
    case PUT_STRIDED:
        write_lines(work->out, work->size, steps);
        MPI_Put(work->out, 1, work->type, target, 0, 1, work->type, win);
        break;
    case GET:
        /* What the last step got must not pass for this one's. */
        if (work->size) work->in[0]++;
        MPI_Get(work->in, work->size, MPI_BYTE, target, 0, work->size, MPI_BYTE, win);
        break;
    case ACCUMULATE:
        MPI_Accumulate(work->out, doubles, MPI_DOUBLE, target, 0, doubles, MPI_DOUBLE, MPI_SUM, win);
        break;
    case GET_ACCUMULATE:
        MPI_Get_accumulate(work->out, doubles, MPI_DOUBLE, work->in, doubles, MPI_DOUBLE, target, 0, doubles,
                           MPI_DOUBLE, MPI_SUM, win);
        break;
    case FETCH_ADD:
        MPI_Fetch_and_op(&one, work->in, MPI_UINT64_T, target, 0, MPI_SUM, win);
        break;
    case COMPARE_SWAP:
        previous = steps - 1;
        MPI_Compare_and_swap(&steps, &previous, work->in, MPI_UINT64_T, target, 0, win);
        break;
    }
}

static void check_counts(const char *sums, uint64_t expected) {
    for (int at = 0; at < doubles; at += DOUBLES_A_LINE)
        if (((const double *)sums)[at] != expected) fail("wrong sum in element %d", at);
}

static inline void check_fetched(struct work *work, enum access access) {
    if (access == GET) check_lines(work->in, work->size, mark(1, target));
    if (access == GET_ACCUMULATE) check_counts(work->in, steps - 1);
    if (access >= FETCH_ADD) check_lines(work->in, sizeof steps, steps - 1);
}

static void step(struct work *work, uint64_t turn) {
    const struct kind *kind = work->row->detail;
    steps++;
    if (rank != 0) {
        if (kind->epoch == FENCE) MPI_Win_fence(0, win);
        if (kind->epoch == PSCW && rank == target) {
            MPI_Win_post(partner, 0, win);
            MPI_Win_wait(win);
        }
        return;
    }
    if (kind->epoch == LOCK) MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, win);
    if (kind->epoch == PSCW) MPI_Win_start(partner, 0, win);
    start_access(work, kind->access);
    if (kind->epoch == FLUSH) MPI_Win_flush(target, win);
    else if (kind->epoch == LOCK) MPI_Win_unlock(target, win);
    else if (kind->epoch == FENCE) MPI_Win_fence(0, win);
    else MPI_Win_complete(win);
    check_fetched(work, kind->access);
}

static void serve(struct work *work) { MPI_Barrier(MPI_COMM_WORLD); }

static void check_and_free(struct work *work) {
    const struct kind *kind = work->row->detail;
    if (kind->epoch == FLUSH) MPI_Win_unlock_all(win);
    if (kind->epoch == FENCE) MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == target) {
        MPI_Win_lock(MPI_LOCK_SHARED, rank, 0, win);
        if (kind->access == ACCUMULATE || kind->access == GET_ACCUMULATE) check_counts(window, steps);
        else if (kind->access != GET) check_lines(window, work->size, steps);
        MPI_Win_unlock(rank, win);
    }
    MPI_Win_free(&win);
    MPI_Group_free(&partner);
}

#define ROW(name, size, ...) \
    {name, size, ANY_RANKS, prepare, step, serve, check_and_free, .detail = &(const struct kind){__VA_ARGS__}}
#define EPOCHS(name, size, ...)                                                      \
    ROW(name, size, __VA_ARGS__, FLUSH), ROW(name "-lock", size, __VA_ARGS__, LOCK), \
        ROW(name "-fence", size, __VA_ARGS__, FENCE), ROW(name "-pscw", size, __VA_ARGS__, PSCW)
#define ACCESS(name, size, access) \
    EPOCHS(name "-allocated", size, access, ALLOCATED), EPOCHS(name "-created", size, access, CREATED)

const struct row window_rows[] = {
    ACCESS("put", "BYTES", PUT),
    ACCESS("put-strided", "BYTES_OF_EXTENT", PUT_STRIDED),
    ACCESS("get", "BYTES", GET),
    ACCESS("accumulate", "BYTES", ACCUMULATE),
    ACCESS("get-accumulate", "BYTES", GET_ACCUMULATE),
    ACCESS("fetch-add", NULL, FETCH_ADD),
    ACCESS("compare-swap", NULL, COMPARE_SWAP),
    {0},
};
