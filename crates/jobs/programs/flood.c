/* Usage: flood send|isend MESSAGES BYTES, on two ranks.
 * Rank 0 floods rank 1, which receives the last message first and may hold only bounded payload. */
#include <sys/resource.h>

#include "check.h"

enum { PAYLOAD_BOUND = 64 * MIB, ENVELOPE_BYTES = 256, SLACK = 32 * MIB, LAST_TAG = 32749 };

static bool blocking;
static int messages, bytes;

static long long peak_resident_bytes(void) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss * (long long)KIB;
}

static void send_flood(void) {
    void *data = filled(bytes, 0);
    MPI_Request *requests = zeroed(messages, sizeof *requests);
    for (int i = 0; i < messages; i++) {
        if (blocking) MPI_Send(data, bytes, MPI_BYTE, 1, i % LAST_TAG, WORLD);
        else MPI_Isend(data, bytes, MPI_BYTE, 1, i % LAST_TAG, WORLD, &requests[i]);
    }
    MPI_Send(&messages, 1, MPI_INT, 1, LAST_TAG, WORLD);
    for (int i = 0; !blocking && i < messages; i++) await(requests[i]);
}

static void receive_flood(void) {
    void *data = zeroed(bytes, 1), *expected = filled(bytes, 0);
    int last;
    MPI_Recv(&last, 1, MPI_INT, 0, LAST_TAG, WORLD, MPI_STATUS_IGNORE);
    CHECK_EQ(last, messages);
    for (int i = 0; i < messages; i++) {
        MPI_Status status =
            GET(MPI_Status, MPI_Recv, memset(data, 0, bytes), bytes, MPI_BYTE, 0, MPI_ANY_TAG, WORLD);
        CHECK_STATUS(status, 0, i % LAST_TAG, MPI_BYTE, bytes);
        CHECK(memcmp(data, expected, bytes) == 0);
    }

    /* A blocking send has to be buffered somewhere, whatever the bound. */
    long long payload = blocking ? (long long)messages * bytes : PAYLOAD_BOUND;
    long long allowed = payload + (long long)messages * ENVELOPE_BYTES + SLACK, peak = peak_resident_bytes();
    describe("a peak of %lld MiB, with %lld MiB allowed", peak / MIB, allowed / MIB);
    CHECK(peak <= allowed);
}

int main(int argc, char **argv) {
    CHECK_EQ(argc, 4);
    blocking = strcmp(argv[1], "send") == 0;
    messages = atoi(argv[2]);
    bytes = atoi(argv[3]);
    start();
    CHECK_EQ(size, 2);
    if (rank == 0) send_flood();
    else receive_flood();
    return finish();
}
