/* A job that stops at each stage, with all its sockets open, until the test has made a file of that stage's name. */
#include <unistd.h>

#include "check.h"

enum { LONG = MIB };

static void wait_for_file(const char *name) {
    while (access(name, F_OK) != 0) usleep(10000);
}

/* The ranks take turns to come late, so that the others sleep and need their doorbells. */
static void traffic(void) {
    char *out = filled(LONG, rank), *in = zeroed(LONG, 1), *shared;
    for (int late = 0; late < size; late++) {
        if (rank == late) usleep(100000);
        MPI_Sendrecv(out, LONG, MPI_BYTE, right, 0, in, LONG, MPI_BYTE, left, 0, WORLD, MPI_STATUS_IGNORE);
        CHECK_FILLED(in, LONG, left);
        MPI_Win window = GET(MPI_Win, MPI_Win_allocate, LONG, 1, MPI_INFO_NULL, WORLD, &shared);
        MPI_Win_free(&window);
    }
    free(out), free(in);
}

int main(void) {
    /* The first rank of the host waits with its shared memory on offer. */
    if (atoi(getenv("PMI_RANK")) == 1) wait_for_file("init");
    start();
    char port[MPI_MAX_PORT_NAME];
    if (rank == 0) MPI_Open_port(MPI_INFO_NULL, port);
    puts("started");
    wait_for_file("go");
    RUN(traffic);
    MPI_Bcast(port, sizeof port, MPI_CHAR, 0, WORLD);
    MPI_Comm inter, half = GET(MPI_Comm, MPI_Comm_split, WORLD, rank < size / 2, 0);
    (rank < size / 2 ? MPI_Comm_accept : MPI_Comm_connect)(port, MPI_INFO_NULL, 0, half, &inter);
    CHECK_EQ(GET(int, MPI_Comm_remote_size, inter), size / 2);
    MPI_Comm_disconnect(&inter);
    return finish();
}
