/* A short job for tests of the launcher. It says how many hosts it ran on, and talks across all of them. */
#include "check.h"

static void count_hosts(void) {
    char name[MPI_MAX_PROCESSOR_NAME] = "";
    char(*names)[sizeof name] = zeroed(size, sizeof name);
    GET(int, MPI_Get_processor_name, name);
    MPI_Gather(name, sizeof name, MPI_CHAR, names, sizeof name, MPI_CHAR, 0, WORLD);
    if (rank == 0) {
        int hosts = 1;
        qsort(names, size, sizeof name, (int (*)(const void *, const void *))strcmp);
        for (int i = 1; i < size; i++) hosts += strcmp(names[i - 1], names[i]) != 0;
        printf("%d ranks on %d hosts\n", size, hosts);
    }
    free(names);
}

static void broadcast_and_reduce(void) {
    int term = rank == 0 ? 3 : 0, sum;
    MPI_Bcast(&term, 1, MPI_INT, 0, WORLD);
    MPI_Allreduce(&term, &sum, 1, MPI_INT, MPI_SUM, WORLD);
    CHECK_EQ(sum, 3 * size);
}

/* Short and long transfers at once, none of which is ever waited for. */
static void poll_many_transfers(void) {
    enum { TRANSFERS = 40 };
    MPI_Request requests[2 * TRANSFERS];
    void *sent[TRANSFERS], *received[TRANSFERS];
    for (int i = 0; i < TRANSFERS; i++) {
        int bytes = 1 << i % 19;
        MPI_Isend(sent[i] = filled(bytes, rank + i), bytes, MPI_BYTE, right, i, WORLD, &requests[2 * i]);
        MPI_Irecv(received[i] = zeroed(bytes, 1), bytes, MPI_BYTE, left, i, WORLD, &requests[2 * i + 1]);
    }
    for (int finished = 0; finished < LENGTH(requests);) {
        finished = 0;
        EACH(request, requests) {
            int is_done;
            MPI_Test(request, &is_done, MPI_STATUS_IGNORE);
            finished += is_done;
        }
    }
    for (int i = 0; i < TRANSFERS; i++) {
        CHECK_FILLED(received[i], 1 << i % 19, left + i);
        free(sent[i]);
        free(received[i]);
    }
}

int main(void) {
    start();
    RUN(count_hosts);
    RUN(broadcast_and_reduce);
    RUN(poll_many_transfers);
    return finish();
}
