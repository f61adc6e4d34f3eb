/* Usage: network CASE. What a job does that has, or has not, a network under it. */
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "check.h"

enum { BURST = 500, PATIENCE_MS = 100000 };

/* Ranks and the test's script signal each other through the file system, with no MPI call. */
static void say(const char *name) { mkdir(name, 0700); }

static void hear(const char *name) {
    for (int waited_ms = 0; access(name, F_OK) != 0; usleep(1000)) CHECK(waited_ms++ < PATIENCE_MS);
}

/* Stops every thread of this process, and says "stopped". */
static void stop_for(const char *seconds) {
    char command[100];
    sprintf(command, "kill -STOP %d; mkdir stopped; sleep %s; kill -CONT %d", getpid(), seconds, getpid());
    CHECK_EQ(system(command), 0);
}

static void all_to_all(int bytes) {
    char *out = zeroed(size, bytes), *in = zeroed(size, bytes);
    for (int peer = 0; peer < size; peer++) fill(out + peer * bytes, bytes, rank * size + peer);
    MPI_Alltoall(out, bytes, MPI_BYTE, in, bytes, MPI_BYTE, WORLD);
    for (int peer = 0; peer < size; peer++) CHECK_FILLED(in + peer * bytes, bytes, peer * size + rank);
    free(out);
    free(in);
}

static int internet_sockets(void) {
    int count = 0;
    for (int file = 0, family; file < 1024; file++)
        if (getsockopt(file, SOL_SOCKET, SO_DOMAIN, &family, &(socklen_t){sizeof family}) == 0)
            count += family != AF_UNIX;
    return count;
}

static void no_sockets(void) {
    all_to_all(KIB);
    CHECK_EQ(internet_sockets(), 0);
}

/* Every pair talks, and ends up with one connection if its hosts differ and with none if not. */
static void hosts(void) {
    char(*names)[MPI_MAX_PROCESSOR_NAME] = zeroed(size, sizeof *names);
    GET(int, MPI_Get_processor_name, names[rank]);
    MPI_Allgather(MPI_IN_PLACE, 0, MPI_BYTE, names, sizeof *names, MPI_BYTE, WORLD);
    int here = 0, before = 0, sum = 0;
    for (int peer = 0; peer < size; peer++)
        if (strcmp(names[peer], names[rank]) == 0) here++, before += peer < rank, sum += peer;

    MPI_Comm host = GET(MPI_Comm, MPI_Comm_split_type, WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL);
    CHECK_EQ(GET(int, MPI_Comm_size, host), here);
    CHECK_EQ(GET(int, MPI_Comm_rank, host), before);
    for (int round = 0, total; round < ROUNDS; round++) {
        MPI_Allreduce(&rank, &total, 1, MPI_INT, MPI_SUM, host);
        CHECK_EQ(total, sum);
    }
    int *is_global;
    CHECK(GET(int, MPI_Comm_get_attr, WORLD, MPI_WTIME_IS_GLOBAL, &is_global));
    CHECK_EQ(*is_global, here == size);

    for (int step = 1; step < size; step++)
        MPI_Sendrecv_replace(&sum, 1, MPI_INT, (rank + step) % size, 0, (rank + size - step) % size, 0, WORLD,
                             MPI_STATUS_IGNORE);
    /* A call that lost to the peer's may take a moment to be closed. The one socket more is the listener. */
    for (int waited_ms = 0; internet_sockets() != 1 + size - here; usleep(1000)) CHECK(waited_ms++ < PATIENCE_MS);
    MPI_Barrier(WORLD);
    all_to_all(300 * KIB);
}

static void burst(void) {
    for (int i = 0, value; i < BURST; i++) {
        if (rank == 0) MPI_Send(&i, 1, MPI_INT, 1, 0, WORLD);
        if (rank != 1) continue;
        MPI_Recv(&value, 1, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
        CHECK_EQ(value, i);
    }
}

/* The first burst needs a connection and the second leaves a batch, while their sender stays outside MPI. */
static void computing(void) {
    const char *names[] = {"first", "second"};
    EACH(name, names) {
        burst();
        if (rank == 1) say(*name);
        hear(*name);
    }
}

/* Nothing wakes a rank's threads while no message moves. */
static void idle(void) {
    struct rusage before, after;
    burst();
    MPI_Barrier(WORLD);
    getrusage(RUSAGE_SELF, &before);
    usleep(500000);
    getrusage(RUSAGE_SELF, &after);
    describe("%ld wake-ups", after.ru_nvcsw - before.ru_nvcsw);
    CHECK(after.ru_nvcsw - before.ru_nvcsw < 50);
}

/* Sends that no receive ever takes, to ranks that there is no connection with yet. */
static void forgotten(void) {
    for (int peer = 0; peer < size; peer++) MPI_Send(&rank, 1, MPI_INT, peer, 0, WORLD);
}

/* The others are asleep in MPI_Finalize when rank 0 answers their calls, so their service threads may hear it first. */
static void answered_late(void) {
    if (rank == 0) stop_for("0.3");
    hear("stopped");
    if (rank != 0) MPI_Send(&rank, 1, MPI_INT, 0, 0, WORLD);
}

/* Rank 0 exits with its last messages still in a batch. */
static void unfinalized(void) {
    MPI_Barrier(WORLD);
    burst();
    printf("rank %d passed\n", rank);
    exit(0);
}

/* Rank 1 reads nothing while its process is stopped, so rank 0's socket fills up. */
static void stopped(void) {
    MPI_Barrier(WORLD);
    if (rank == 1) stop_for("4");
    hear("stopped");
    char *data = filled(32 * KIB, 0);
    for (int i = 0; i < BURST; i++) MPI_Bcast(data, 32 * KIB, MPI_BYTE, 0, WORLD);
    CHECK_FILLED(data, 32 * KIB, 0);
}

/* The script does something to the network between "ready" and "go". */
static void unconnected_pause(void) {
    if (rank == 0) say("ready");
    hear("go");
    all_to_all(MIB);
}

static void connected_pause(void) {
    all_to_all(KIB);
    MPI_Barrier(WORLD);
    unconnected_pause();
}

/* Both ends only wait, so nothing is ever unacknowledged. */
static void quiet_wait(void) {
    all_to_all(KIB);
    usleep(100000);
    if (rank == 0) say("ready");
    if (rank == 0) MPI_Recv(NULL, 0, MPI_INT, 1, 0, WORLD, MPI_STATUS_IGNORE);
    hear("go");
}

static void huge(void) {
    /* Only the marks are written, so that the sender's memory stays untouched. */
    MPI_Count bytes = (1LL << 31) + 12345, step = 99991;
    char *data = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(data != MAP_FAILED);
    /* Faulting in small pages would take longer than the transfer. */
    if (rank == 1) madvise(data, bytes, MADV_HUGEPAGE);
    for (MPI_Count at = bytes - 1; rank == 0 && at >= 0; at -= step) data[at] = at % 251 + 1;
    if (rank == 0) MPI_Send_c(data, bytes, MPI_BYTE, 1, 0, WORLD);
    else MPI_Recv_c(data, bytes, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE);
    for (MPI_Count at = bytes - 1; at >= 0; at -= step) CHECK_EQ((unsigned char)data[at], at % 251 + 1);
}

#define CASE(name) {#name, name}

int main(int argc, char **argv) {
    struct {
        const char *name;
        void (*run)(void);
    } cases[] = {CASE(no_sockets), CASE(hosts), CASE(computing), CASE(idle), CASE(forgotten), CASE(unfinalized),
                 CASE(stopped), CASE(unconnected_pause), CASE(connected_pause), CASE(quiet_wait), CASE(huge),
                 CASE(answered_late)};
    CHECK_EQ(argc, 2);
    start();
    EACH(known, cases) {
        if (strcmp(known->name, argv[1]) != 0) continue;
        describe("%s", known->name);
        known->run();
        return finish();
    }
    return EXIT_FAILURE;
}
