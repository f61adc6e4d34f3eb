/* The thread level that the argument names, used as far as it allows. */
#include <pthread.h>

#include "check.h"

enum { THREADS = 4, LONGEST = 80 * KIB };

static MPI_Comm comms[THREADS];

static int length_in(int round) { return round % 8 == 7 ? LONGEST : 1 + 37 * round; }

/* Messages on the world under the thread's own tag; collectives and new objects on its own communicator. */
static void *work(void *argument) {
    int id = (intptr_t)argument;
    describe("thread %d", id);
    uint8_t *out = zeroed(LONGEST, 1), *in = zeroed(LONGEST, 1);
    for (int round = 0; round < ROUNDS; round++) {
        int bytes = length_in(round), sum = id + round;
        fill(out, bytes, rank + sum);
        MPI_Datatype type = committed(GET(MPI_Datatype, MPI_Type_contiguous, bytes, MPI_BYTE));
        MPI_Sendrecv(out, 1, type, right, id, in, 1, type, left, id, WORLD, MPI_STATUS_IGNORE);
        CHECK_FILLED(in, bytes, left + sum);
        MPI_Type_free(&type);

        MPI_Comm copy = GET(MPI_Comm, MPI_Comm_dup, comms[id]);
        COLLECTIVE(round % 2, MPI_Allreduce, MPI_Iallreduce, MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM,
                   comms[id]);
        CHECK_EQ(sum, size * (id + round));
        MPI_Barrier(copy);
        MPI_Comm_free(&copy);
    }
    free(out);
    free(in);
    return NULL;
}

static pthread_t spawn(void *(*body)(void *), int id) {
    pthread_t thread;
    CHECK_EQ(pthread_create(&thread, NULL, body, (void *)(intptr_t)id), 0);
    return thread;
}

static bool is_main(void) {
    int flag;
    MPI_Is_thread_main(&flag);
    return flag;
}

static void *work_aside(void *id) {
    CHECK(!is_main());
    return work(id);
}

static void main_thread_alone(void) {
    CHECK(is_main());
    work(0);
}

static void one_thread_at_a_time(void) {
    for (int id = 0; id < THREADS; id++) pthread_join(spawn(work_aside, id), NULL);
}

static void together(void *(*body)(void *)) {
    pthread_t threads[THREADS - 1];
    EACH(thread, threads) *thread = spawn(body, 1 + (thread - threads));
    body(0);
    EACH(thread, threads) pthread_join(*thread, NULL);
}

static void all_threads_at_once(void) { together(work); }

/* Each thread blocks until another of the same process acts. */
static void *pass_token(void *argument) {
    int id = (intptr_t)argument, token = 0;
    for (int round = 0; round < ROUNDS; round++) {
        if (id == 0) MPI_Ssend(&token, 1, MPI_INT, 0, 1, MPI_COMM_SELF);
        MPI_Recv(&token, 1, MPI_INT, 0, id, MPI_COMM_SELF, MPI_STATUS_IGNORE);
        token++;
        if (id != 0) MPI_Ssend(&token, 1, MPI_INT, 0, (id + 1) % THREADS, MPI_COMM_SELF);
        else CHECK_EQ(token, (round + 1) * THREADS);
    }
    return NULL;
}

static void blocked_thread_lets_others_in(void) { together(pass_token); }

static _Atomic int times_received[THREADS * ROUNDS];

static void *take_any(void *argument) {
    for (int round = 0; round < ROUNDS; round++) {
        int serial = (intptr_t)argument * ROUNDS + round, received;
        MPI_Request send = GET(MPI_Request, MPI_Isend, &serial, 1, MPI_INT, right, serial, WORLD);
        MPI_Message message;
        MPI_Status status = GET(MPI_Status, MPI_Mprobe, left, MPI_ANY_TAG, WORLD, &message);
        MPI_Mrecv(&received, 1, MPI_INT, &message, MPI_STATUS_IGNORE);
        CHECK_EQ(received, status.MPI_TAG);
        times_received[received]++;
        await(send);
    }
    return NULL;
}

static void each_message_goes_to_one_thread(void) {
    together(take_any);
    for (int serial = 0; serial < THREADS * ROUNDS; serial++) CHECK_EQ(times_received[serial], 1);
}

static int level_named(const char *name) {
    if (strcmp(name, "single") == 0) return MPI_THREAD_SINGLE;
    if (strcmp(name, "funneled") == 0) return MPI_THREAD_FUNNELED;
    if (strcmp(name, "serialized") == 0) return MPI_THREAD_SERIALIZED;
    CHECK(strcmp(name, "multiple") == 0);
    return MPI_THREAD_MULTIPLE;
}

int main(int argc, char **argv) {
    CHECK_EQ(argc, 2);
    int level = level_named(argv[1]), queried;
    CHECK_EQ(GET(int, MPI_Init_thread, &argc, &argv, level), level);
    MPI_Query_thread(&queried);
    CHECK_EQ(queried, level);
    locate();
    EACH(comm, comms) MPI_Comm_dup(WORLD, comm);

    RUN(main_thread_alone);
    if (level >= MPI_THREAD_SERIALIZED) RUN(one_thread_at_a_time);
    if (level == MPI_THREAD_MULTIPLE) {
        RUN(all_threads_at_once);
        RUN(blocked_thread_lets_others_in);
        RUN(each_message_goes_to_one_thread);
    }
    return finish();
}
