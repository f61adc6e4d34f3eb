/* Two threads, each with a CPU and a communicator of its own, stream messages to their one rank. It needs -m. */
#include "../harness/harness.h"

#include <pthread.h>
#include <stdatomic.h>

static struct work second;
static pthread_t thread;
/* How many steps the first thread has begun, and the second has finished. */
static _Alignas(PAGE) _Atomic uint64_t begun;
static _Alignas(PAGE) _Atomic uint64_t finished;
static const uint64_t STOP = UINT64_MAX;

static void stream_to_self(struct work *work, uint64_t turn) {
    int messages = work->request_count / 2;
    for (int at = 0; at < messages; at++)
        MPI_Irecv(work->in + at * work->stride, work->size, MPI_BYTE, 0, 0, work->comm, &work->requests[at]);
    for (int at = 0; at < messages; at++) {
        write_lines(work->out + at * work->stride, work->size, mark(turn, at));
        MPI_Isend(work->out + at * work->stride, work->size, MPI_BYTE, 0, 0, work->comm,
                  &work->requests[messages + at]);
    }
    MPI_Waitall(work->request_count, work->requests, MPI_STATUSES_IGNORE);
    for (int at = 0; at < messages; at++) check_lines(work->in + at * work->stride, work->size, mark(turn, at));
}

static void *follow(void *unused) {
    pin(cpus[1]);
    for (uint64_t wanted; (wanted = begun) != STOP;)
        for (; finished < wanted; finished++) stream_to_self(&second, finished);
    return NULL;
}

static void prepare_one(struct work *work) {
    prepare_stream(work);
    prepare_requests(work, 2 * work->operations);
    MPI_Comm_dup(MPI_COMM_WORLD, &work->comm);
}

static void prepare_two(struct work *work) {
    int level;
    MPI_Query_thread(&level);
    if (level != MPI_THREAD_MULTIPLE) fail("needs -m");
    second = *work;
    prepare_one(work);
    prepare_one(&second);
    work->operations *= 2;
    begun = finished = 0;
    if (pthread_create(&thread, NULL, follow, NULL)) fail("cannot start a thread");
}

static void step(struct work *work, uint64_t turn) {
    begun++;
    stream_to_self(work, turn);
}

static void await_second(struct work *work) {
    while (finished < begun) {}
}

static void stop_second(struct work *work) {
    begun = STOP;
    pthread_join(thread, NULL);
    MPI_Comm_free(&second.comm);
}

const struct row thread_rows[] = {
    {"one-thread", "BYTES", ONE_RANK, prepare_one, stream_to_self},
    {"two-threads", "BYTES", ONE_RANK, prepare_two, step, await_second, stop_second},
    {0},
};
