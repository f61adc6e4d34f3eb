/* A program that pauses between its tests is waiting too. For two ranks, with a bound of 1 MiB. */
#include <sys/stat.h>
#include <unistd.h>

#include "check.h"

enum { LONG = 8 * MIB, SHORT = 64 * KIB, MOST_TESTS = 3000 };

static void test_slowly(MPI_Request request) {
    for (int tests = 0, done = 0; !done; usleep(5000)) {
        CHECK(tests++ < MOST_TESTS);
        MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    }
}

static void message_from_a_rank_that_computes(void) {
    void *data = filled(LONG, rank);
    if (rank == 0) {
        MPI_Request request = GET(MPI_Request, MPI_Isend, data, LONG, MPI_BYTE, 1, 0, WORLD);
        while (access("received", F_OK) != 0) usleep(1000);
        await(request);
    } else {
        test_slowly(GET(MPI_Request, MPI_Irecv, data, LONG, MPI_BYTE, 0, 0, WORLD));
        CHECK_EQ(mkdir("received", 0700), 0);
        CHECK_FILLED(data, LONG, 0);
    }
    free(data);
}

static void blocking_sends_past_the_bound(void) {
    static char data[SHORT];
    if (rank == 1) test_slowly(GET(MPI_Request, MPI_Irecv, NULL, 0, MPI_BYTE, 0, 1, WORLD));
    for (int i = 0; i < 40; i++) {
        if (rank == 0) {
            fill(data, SHORT, i);
            MPI_Send(data, SHORT, MPI_BYTE, 1, 0, WORLD);
        } else {
            MPI_Recv(data, SHORT, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE);
            CHECK_FILLED(data, SHORT, i);
        }
    }
    if (rank == 0) MPI_Send(NULL, 0, MPI_BYTE, 1, 1, WORLD);
}

int main(void) {
    start();
    CHECK_EQ(size, 2);
    RUN(message_from_a_rank_that_computes);
    RUN(blocking_sends_past_the_bound);
    return finish();
}
