/* Accesses to windows of every flavour, in every kind of epoch. */
#include "windows.h"

#include <unistd.h>

static const int LENGTHS[] = {1, 8, 33, 3 * KIB, 300 * KIB + 5};
enum { ROOM = 301 * KIB };

static void fences(struct window w) {
    EACH(length, LENGTHS) {
        char *data = filled(*length, rank + *length), *back = zeroed(*length, 1);
        MPI_Win_fence(MPI_MODE_NOPRECEDE, w.win);
        MPI_Put(data, *length, MPI_BYTE, AT(w, right, 3), *length, MPI_BYTE, w.win);
        MPI_Put(data, *length, MPI_BYTE, MPI_PROC_NULL, 0, *length, MPI_BYTE, w.win);
        MPI_Win_fence(0, w.win);
        CHECK_FILLED((char *)w.base + 3, *length, left + *length);
        MPI_Get_c(back, *length, MPI_BYTE, AT(w, right, 3), *length, MPI_BYTE, w.win);
        MPI_Win_fence(MPI_MODE_NOSUCCEED, w.win);
        CHECK_FILLED(back, *length, rank + *length);
        free(data), free(back);
    }
}

static void post_and_start(struct window w) {
    MPI_Group origin = group_of(left), target = group_of(right);
    EACH(length, LENGTHS) {
        char *data = filled(*length, rank);
        int assertion = *length % 2 ? MPI_MODE_NOCHECK : 0;
        MPI_Win_post(origin, assertion, w.win);
        if (assertion) MPI_Barrier(WORLD);
        CHECK(size > 1 || !GET(int, MPI_Win_test, w.win));
        MPI_Win_start(target, assertion, w.win);
        MPI_Put(data, *length, MPI_BYTE, AT(w, right, 0), *length, MPI_BYTE, w.win);
        MPI_Win_complete(w.win);
        memset(data, 0, *length);
        if (*length < KIB) MPI_Win_wait(w.win);
        else
            while (!GET(int, MPI_Win_test, w.win)) continue;
        CHECK_FILLED(w.base, *length, left);
        free(data);
    }
    MPI_Group_free(&origin), MPI_Group_free(&target);
}

static void requests(struct window w) {
    MPI_Win_lock_all(0, w.win);
    EACH(length, LENGTHS) {
        char *data = filled(*length, rank);
        await(GET(MPI_Request, MPI_Rput, data, *length, MPI_BYTE, AT(w, right, 0), *length, MPI_BYTE, w.win));
        memset(data, 0, *length);
        MPI_Win_flush(right, w.win);
        await(GET(MPI_Request, MPI_Rget, data, *length, MPI_BYTE, AT(w, right, 0), *length, MPI_BYTE, w.win));
        CHECK_FILLED(data, *length, rank);
        free(data);
    }
    int old[3] = {0};
    MPI_Accumulate(INTS(1, 2, 3), 3, MPI_INT, AT(w, right, 0), 3, MPI_INT, MPI_REPLACE, w.win);
    int twos[] = {2, 2, 2}, nine = 9;
    await(GET(MPI_Request, MPI_Raccumulate, twos, 3, MPI_INT, AT(w, right, 0), 3, MPI_INT, MPI_PROD, w.win));
    /* Only the first element has an operand. */
    await(GET(MPI_Request, MPI_Rget_accumulate, &nine, 1, MPI_INT, old, 3, MPI_INT, AT(w, right, 0), 3, MPI_INT,
              MPI_MAX, w.win));
    CHECK_INTS(old, INTS(2, 4, 6), 3);
    settle(w);
    CHECK_INTS(w.base, INTS(9, 4, 6), 3);
    MPI_Win_unlock_all(w.win);
}

/* Rows go to columns, and the datatypes are freed while they are in use. */
static void transposes(struct window w) {
    enum { N = 150 };
    static int matrix[N][N], back[N][N];
    for (int i = 0; i < N * N; i++) matrix[i / N][i % N] = i + rank;
    MPI_Datatype column = GET(MPI_Datatype, MPI_Type_vector, N, 1, N, MPI_INT);
    MPI_Datatype narrow = committed(GET(MPI_Datatype, MPI_Type_create_resized, column, 0, sizeof(int)));
    MPI_Win_lock(MPI_LOCK_SHARED, right, 0, w.win);
    MPI_Accumulate(matrix, N * N, MPI_INT, AT(w, right, 0), N, narrow, MPI_SUM, w.win);
    MPI_Get_accumulate(matrix, N, narrow, back, N, narrow, AT(w, right, 0), N * N, MPI_INT, MPI_SUM, w.win);
    MPI_Type_free(&column), MPI_Type_free(&narrow);
    MPI_Win_unlock(right, w.win);
    CHECK_INTS(back[0], matrix[0], N * N);
    MPI_Barrier(WORLD);
    for (int i = 0; i < N * N; i++) CHECK_EQ(((int *)w.base)[i % N * N + i / N], 2 * (i + left));
}

static void pairs_keep_their_padding(struct window w) {
    enum { N = 9000 };
    static struct { double value; int where, padding; } mine[N], *best;
    best = w.base;
    for (int i = 0; i < N; i++) mine[i].value = 1 + (i % size == rank), mine[i].where = rank, best[i].padding = i;
    MPI_Win_fence(0, w.win);
    MPI_Accumulate(mine, N - 1, MPI_DOUBLE_INT, AT(w, 0, 0), N - 1, MPI_DOUBLE_INT, MPI_MAXLOC, w.win);
    MPI_Accumulate(&mine[N - 1], 1, MPI_DOUBLE_INT, AT(w, 0, sizeof mine - sizeof *mine), 1, MPI_DOUBLE_INT,
                   MPI_MAXLOC, w.win);
    MPI_Win_fence(0, w.win);
    for (int i = 0; i < N && rank == 0; i++) CHECK(best[i].value == 2 && best[i].where == i % size && best[i].padding == i);
}

/* CPU atomics, vector loops and compare-and-swap all hit the same elements. One of them is misaligned. */
static void no_update_is_lost(struct window w) {
    enum { N = 64, TURNS = 1500, ODD = N * sizeof(long) + 1 };
    long ones[N], old, last = -1, odd;
    for (int i = 0; i < N; i++) ones[i] = 1;
    MPI_Win_lock_all(0, w.win);
    for (int turn = 0; turn < TURNS; turn++) {
        MPI_Accumulate(ones, N, MPI_LONG, AT(w, 0, 0), N, MPI_LONG, MPI_SUM, w.win);
        MPI_Accumulate(ones, 1, MPI_LONG, AT(w, 0, ODD), 1, MPI_LONG, MPI_SUM, w.win);
        MPI_Fetch_and_op(ones, &old, MPI_LONG, AT(w, 0, 0), MPI_SUM, w.win);
        if (turn % 50) continue;
        MPI_Win_flush_local(0, w.win);
        CHECK(old > last);
        for (long expected = -1, next; old != expected; MPI_Win_flush(0, w.win)) {
            last = expected = old, next = old + 1;
            MPI_Compare_and_swap(&next, &expected, &old, MPI_LONG, AT(w, 0, 0), w.win);
        }
    }
    settle(w);
    memcpy(&odd, (char *)w.base + ODD, sizeof odd);
    long *sums = w.base;
    CHECK(rank != 0 || (sums[0] == (2 * TURNS + TURNS / 50) * size && sums[N - 1] == TURNS * size && odd == TURNS * size));
    MPI_Win_unlock_all(w.win);
}

/* Long updates go forwards and backwards in turn. */
static void long_updates_meet_their_operands(struct window w) {
    enum { N = 25003, TURNS = 4 };
    static int operands[N], old[N];
    for (int i = 0; i < N; i++) operands[i] = i;
    MPI_Win_lock_all(0, w.win);
    for (int turn = 0; turn < TURNS; turn++) {
        MPI_Get_accumulate(operands, N, MPI_INT, old, N, MPI_INT, AT(w, right, 0), N, MPI_INT, MPI_SUM, w.win);
        MPI_Accumulate(operands, N / 2, MPI_INT, AT(w, right, 0), N / 2, MPI_INT, MPI_SUM, w.win);
        MPI_Win_flush(right, w.win);
        for (int i = 0; i < N; i++) CHECK_EQ(old[i], i * turn * (i < N / 2 ? 2 : 1));
    }
    MPI_Win_unlock_all(w.win);
}

static void short_elements_leave_their_neighbours_alone(struct window w) {
    struct { int8_t tiny[2]; int16_t small; float real; } *held = w.base, old;
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, right, 0, w.win);
    for (int turn = 0; turn < 2; turn++) {
        MPI_Fetch_and_op(&(int8_t){-1}, old.tiny, MPI_INT8_T, AT(w, right, 0), MPI_SUM, w.win);
        MPI_Compare_and_swap(&(int16_t){-5}, &(int16_t){0}, &old.small, MPI_INT16_T, AT(w, right, 2), w.win);
        MPI_Fetch_and_op(&(float){1.5}, &old.real, MPI_FLOAT, AT(w, right, 4), MPI_SUM, w.win);
        MPI_Win_flush_local_all(w.win);
    }
    MPI_Win_unlock(right, w.win);
    CHECK(old.tiny[0] == -1 && old.small == -5 && old.real == 1.5);
    MPI_Barrier(WORLD);
    CHECK(held->tiny[0] == -2 && held->tiny[1] == 0 && held->small == -5 && held->real == 3);
}

static void locks_exclude(struct window w) {
    enum { TURNS = 40 };
    for (int turn = 0, count; turn < TURNS; turn++) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, w.win);
        MPI_Get(&count, 1, MPI_INT, AT(w, 0, 0), 1, MPI_INT, w.win);
        MPI_Win_flush(0, w.win);
        /* Long enough for the others to fall asleep. */
        if (turn == 1 && rank == size - 1) usleep(20000);
        count++;
        MPI_Put(&count, 1, MPI_INT, AT(w, 0, 0), 1, MPI_INT, w.win);
        MPI_Win_unlock(0, w.win);
    }
    MPI_Barrier(WORLD);
    CHECK(rank != 0 || *(int *)w.base == TURNS * size);
}

/* Rank 0 makes no call until all others have had their turn at its lock. */
static void a_target_that_computes_is_served(struct window w) {
    if (rank == 0) {
        while (*(volatile int *)w.base != size - 1) usleep(100);
        return;
    }
    char *back = zeroed(ROOM, 1);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, w.win);
    MPI_Get(back, ROOM, MPI_BYTE, AT(w, 0, 0), ROOM, MPI_BYTE, w.win);
    MPI_Win_flush(0, w.win);
    usleep(2000);
    MPI_Put(INTS(*(int *)back + 1), 1, MPI_INT, AT(w, 0, 0), 1, MPI_INT, w.win);
    MPI_Win_unlock(0, w.win);
    free(back);
}

static void a_token_goes_round_ranks_that_poll(struct window w) {
    MPI_Win_lock_all(MPI_MODE_NOCHECK, w.win);
    for (int lap = 1, token; lap <= 10; lap++) {
        for (token = -1; token != lap - (rank == 0); MPI_Win_flush(rank, w.win))
            MPI_Fetch_and_op(NULL, &token, MPI_INT, AT(w, rank, 0), MPI_NO_OP, w.win);
        MPI_Accumulate(&lap, 1, MPI_INT, AT(w, right, 0), 1, MPI_INT, MPI_REPLACE, w.win);
        MPI_Win_flush(right, w.win);
    }
    MPI_Win_unlock_all(w.win);
}

int main(void) {
    start();
    RUN_ON_WINDOWS(fences, ROOM);
    RUN_ON_WINDOWS(post_and_start, ROOM);
    RUN_ON_WINDOWS(requests, ROOM);
    RUN_ON_WINDOWS(transposes, ROOM);
    RUN_ON_WINDOWS(pairs_keep_their_padding, ROOM);
    RUN_ON_WINDOWS(no_update_is_lost, KIB);
    RUN_ON_WINDOWS(long_updates_meet_their_operands, 100 * KIB);
    RUN_ON_WINDOWS(short_elements_leave_their_neighbours_alone, KIB);
    RUN_ON_WINDOWS(locks_exclude, KIB);
    RUN_ON_WINDOWS(a_target_that_computes_is_served, ROOM);
    RUN_ON_WINDOWS(a_token_goes_round_ranks_that_poll, KIB);
    return finish();
}
