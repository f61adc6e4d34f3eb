/* Usage: polled_traffic THREADS. Many sends and receives of all lengths are under way at once, and only tested.
 * The threads take turns at MPI under the program's own mutex. */
#include <pthread.h>
#include <sched.h>

#include "check.h"

enum { AT_ONCE = 24, MESSAGES = 240, MOST_THREADS = 8, ENDS = 16 };

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static int threads;

static int length_of(int number) {
    return number % 60 == 59 ? 300 * KIB + number : ENDS + noise(1, number) % (number % 4 ? 200 : 12 * KIB);
}

struct transfer {
    MPI_Request request;
    int number;
    char *data;
};

/* Both ends of the data tell whose it is. */
static void begin(struct transfer *transfer, int number, bool is_send) {
    int length = length_of(number);
    char *data = zeroed(length, 1);
    *transfer = (struct transfer){.number = number, .data = data};
    if (!is_send) return (void)MPI_Irecv(data, length, MPI_BYTE, left, number, WORLD, &transfer->request);
    fill(data, ENDS / 2, number + rank);
    fill(data + length - ENDS / 2, ENDS / 2, number - rank);
    MPI_Isend(data, length, MPI_BYTE, right, number, WORLD, &transfer->request);
}

static bool has_ended(struct transfer *transfer, bool is_send) {
    int is_complete, number = transfer->number;
    MPI_Test(&transfer->request, &is_complete, MPI_STATUS_IGNORE);
    if (!is_complete) return false;
    int origin = is_send ? rank : left;
    describe("message %d from rank %d, of %d bytes", number, origin, length_of(number));
    CHECK_FILLED(transfer->data, ENDS / 2, number + origin);
    CHECK_FILLED(transfer->data + length_of(number) - ENDS / 2, ENDS / 2, number - origin);
    free(transfer->data);
    transfer->data = NULL;
    return true;
}

/* Even places hold receives, and odd ones sends. */
static void *work(void *first) {
    struct transfer transfers[2 * AT_ONCE] = {0};
    int next[] = {(intptr_t)first, (intptr_t)first}, under_way = 0;
    while (under_way > 0 || next[0] < MESSAGES || next[1] < MESSAGES) {
        for (int place = 0; place < LENGTH(transfers); place++) {
            bool is_send = place % 2;
            pthread_mutex_lock(&mutex);
            if (transfers[place].data) {
                under_way -= has_ended(&transfers[place], is_send);
            } else if (next[is_send] < MESSAGES) {
                begin(&transfers[place], next[is_send], is_send);
                next[is_send] += threads, under_way++;
            }
            pthread_mutex_unlock(&mutex);
        }
        sched_yield();
    }
    return NULL;
}

int main(int argc, char **argv) {
    threads = argc == 2 ? atoi(argv[1]) : 0;
    CHECK(0 < threads && threads <= MOST_THREADS);
    CHECK(GET(int, MPI_Init_thread, NULL, NULL, MPI_THREAD_SERIALIZED) >= MPI_THREAD_SERIALIZED);
    locate();
    pthread_t others[MOST_THREADS];
    for (intptr_t id = 1; id < threads; id++) CHECK_EQ(pthread_create(&others[id], NULL, work, (void *)id), 0);
    work(0);
    for (int id = 1; id < threads; id++) pthread_join(others[id], NULL);
    return finish();
}
