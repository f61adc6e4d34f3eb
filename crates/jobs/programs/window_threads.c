/* Threads that share one window's epoch, and threads that wait for each other's locks. */
#include "windows.h"

#include <pthread.h>

enum { THREADS = 3, TURNS = 60 };
static struct window shared;

static void on_threads(void *(*work)(void *)) {
    pthread_t threads[THREADS];
    for (intptr_t i = 0; i < THREADS; i++) pthread_create(&threads[i], NULL, work, (void *)i);
    EACH(thread, threads) pthread_join(*thread, NULL);
}

/* A flush must complete its own thread's access, however many the others start meanwhile. */
static void *count_and_flush(void *number) {
    (void)number;
    for (int turn = 0, last = -1, seen; turn < TURNS; turn++, last = seen) {
        seen = -1;
        MPI_Fetch_and_op(INTS(1), &seen, MPI_INT, AT(shared, right, 0), MPI_SUM, shared.win);
        turn % 2 ? MPI_Win_flush(right, shared.win) : MPI_Win_flush_all(shared.win);
        CHECK(seen > last);
    }
    return NULL;
}

static void one_epoch(struct window w) {
    shared = w;
    MPI_Win_lock_all(0, w.win);
    on_threads(count_and_flush);
    settle(w);
    CHECK_EQ(*(int *)w.base, THREADS * TURNS);
    MPI_Win_unlock_all(w.win);
}

/* Each thread has a target of its own, whose lock one thread of every rank wants. */
static void *lock_and_count(void *number) {
    int target = (intptr_t)number, count;
    for (int turn = 0; turn < TURNS && target < size; turn++) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, shared.win);
        await(GET(MPI_Request, MPI_Rget, &count, 1, MPI_INT, AT(shared, target, 0), 1, MPI_INT, shared.win));
        count++;
        MPI_Put(&count, 1, MPI_INT, AT(shared, target, 0), 1, MPI_INT, shared.win);
        MPI_Win_unlock(target, shared.win);
    }
    return NULL;
}

static void an_epoch_each(struct window w) {
    shared = w;
    on_threads(lock_and_count);
    MPI_Barrier(WORLD);
    CHECK_EQ(*(int *)w.base, rank < THREADS ? size * TURNS : 0);
}

int main(void) {
    CHECK_EQ(GET(int, MPI_Init_thread, NULL, NULL, MPI_THREAD_MULTIPLE), MPI_THREAD_MULTIPLE);
    locate();
    RUN_ON_WINDOWS(one_epoch, sizeof(int));
    RUN_ON_WINDOWS(an_epoch_each, sizeof(int));
    return finish();
}
