/* Every way to send, at sizes on each side of the protocols' thresholds. */
#include "check.h"

enum { LARGEST = 3 * MIB + 5, GUARD = 0xa5, TAG = 7 };

static const int thresholds[] = {1, 32, 64, 4 * KIB, 8 * KIB, 16 * KIB, 32 * KIB, 64 * KIB};

static const struct mode {
    const char *name;
    int (*blocking)(const void *, int, MPI_Datatype, int, int, MPI_Comm);
    int (*deferred)(const void *, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request *);
    bool persistent, needs_receive;
} modes[] = {
    {"Send", .blocking = MPI_Send},
    {"Bsend", .blocking = MPI_Bsend},
    {"Ssend", .blocking = MPI_Ssend},
    {"Rsend", .blocking = MPI_Rsend, .needs_receive = true},
    {"Isend", .deferred = MPI_Isend},
    {"Ibsend", .deferred = MPI_Ibsend},
    {"Issend", .deferred = MPI_Issend},
    {"Irsend", .deferred = MPI_Irsend, .needs_receive = true},
    {"Send_init", .deferred = MPI_Send_init, .persistent = true},
    {"Bsend_init", .deferred = MPI_Bsend_init, .persistent = true},
    {"Ssend_init", .deferred = MPI_Ssend_init, .persistent = true},
    {"Rsend_init", .deferred = MPI_Rsend_init, .persistent = true, .needs_receive = true},
};

static void at_every_size(void (*test)(int bytes)) {
    EACH(threshold, thresholds)
        for (int bytes = *threshold - 1; bytes <= *threshold + 1; bytes++) test(bytes);
    test(LARGEST);
}

static void attach(int bytes) { MPI_Buffer_attach(zeroed(bytes, 1), bytes); }

static void detach(int bytes) {
    void *buffer;
    CHECK_EQ(GET(int, MPI_Buffer_detach, &buffer), bytes);
    free(buffer);
}

static MPI_Request begin_send(const struct mode *mode, const void *data, int bytes, int dest) {
    MPI_Request request = MPI_REQUEST_NULL;
    if (mode->blocking) mode->blocking(data, bytes, MPI_BYTE, dest, TAG, WORLD);
    else mode->deferred(data, bytes, MPI_BYTE, dest, TAG, WORLD, &request);
    if (mode->persistent) MPI_Start(&request);
    return request;
}

static void end_send(const struct mode *mode, MPI_Request request) {
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (mode->persistent) MPI_Request_free(&request);
    CHECK(request == MPI_REQUEST_NULL);
}

/* Passes a message along a ring, between unaligned buffers, into a receive with room to spare. */
static void pass(const struct mode *mode, int bytes, int source, int dest, bool receive_first) {
    describe("%s of %d bytes to %d, %s first", mode->name, bytes, dest, receive_first ? "receive" : "send");
    int spare = 16, seed = mode - modes + bytes;
    uint8_t *out_block = zeroed(bytes + spare, 1), *out = out_block + bytes % 7;
    uint8_t *in_block = memset(zeroed(bytes + 2 * spare, 1), GUARD, bytes + 2 * spare),
            *in = in_block + 1 + bytes % 5;
    fill(out, bytes, seed + rank);

    MPI_Request send, receive;
    if (receive_first) {
        MPI_Irecv(in, bytes + spare, MPI_BYTE, source, TAG, WORLD, &receive);
        MPI_Barrier(WORLD);
        send = begin_send(mode, out, bytes, dest);
    } else {
        send = begin_send(mode, out, bytes, dest);
        MPI_Probe(source, TAG, WORLD, MPI_STATUS_IGNORE);
        MPI_Irecv(in, bytes + spare, MPI_BYTE, source, TAG, WORLD, &receive);
    }
    end_send(mode, send);
    memset(out, 0, bytes); /* A completed send must not read its buffer again. */

    MPI_Status status = GET(MPI_Status, MPI_Wait, &receive);
    CHECK_STATUS(status, source, TAG, MPI_BYTE, bytes);
    CHECK_FILLED(in, bytes, seed + source);
    CHECK_EQ(in[-1], GUARD);
    for (int i = 0; i < spare; i++) CHECK_EQ(in[bytes + i], GUARD);
    free(out_block);
    free(in_block);
}

static void pass_in_every_mode(int bytes) {
    EACH(mode, modes) {
        attach(2 * (bytes + MPI_BSEND_OVERHEAD));
        pass(mode, bytes, left, right, true);
        if (mode->deferred && !mode->needs_receive) pass(mode, bytes, left, right, false);
        detach(2 * (bytes + MPI_BSEND_OVERHEAD));
    }
}

static void every_mode_and_size(void) { at_every_size(pass_in_every_mode); }

static void to_self_and_to_nobody(void) {
    attach(2 * MIB);
    EACH(mode, modes) {
        pass(mode, 3, rank, rank, true);
        pass(mode, 100 * KIB, rank, rank, true);
        end_send(mode, begin_send(mode, "data", 4, MPI_PROC_NULL));
    }
    detach(2 * MIB);

    int untouched = 5;
    MPI_Status status = GET(MPI_Status, MPI_Recv, &untouched, 1, MPI_INT, MPI_PROC_NULL, TAG, WORLD);
    CHECK_STATUS(status, MPI_PROC_NULL, MPI_ANY_TAG, MPI_INT, 0);
    MPI_Request request = GET(MPI_Request, MPI_Irecv, &untouched, 1, MPI_INT, MPI_PROC_NULL, TAG, WORLD);
    status = GET(MPI_Status, MPI_Wait, &request);
    CHECK_STATUS(status, MPI_PROC_NULL, MPI_ANY_TAG, MPI_INT, 0);
    status = GET(MPI_Status, MPI_Sendrecv_replace, &untouched, 1, MPI_INT, MPI_PROC_NULL, TAG, MPI_PROC_NULL,
                 TAG, WORLD);
    CHECK_STATUS(status, MPI_PROC_NULL, MPI_ANY_TAG, MPI_INT, 0);
    CHECK_EQ(untouched, 5);
}

static void exchange(int bytes) {
    describe("Sendrecv of %d bytes", bytes);
    uint8_t *out = filled(bytes, rank), *in = zeroed(bytes, 1);
    MPI_Status status =
        GET(MPI_Status, MPI_Sendrecv, out, bytes, MPI_BYTE, right, 1, in, bytes, MPI_BYTE, left, 1, WORLD);
    CHECK_STATUS(status, left, 1, MPI_BYTE, bytes);
    CHECK_FILLED(in, bytes, left);

    status = GET(MPI_Status, MPI_Sendrecv_replace, in, bytes, MPI_BYTE, left, 2, MPI_ANY_SOURCE, 2, WORLD);
    CHECK_STATUS(status, right, 2, MPI_BYTE, bytes);
    CHECK_FILLED(in, bytes, rank);

    await(
        GET(MPI_Request, MPI_Isendrecv, out, bytes, MPI_BYTE, left, 3, in, bytes, MPI_BYTE, right, 3, WORLD));
    CHECK_FILLED(in, bytes, right);

    MPI_Request request =
        GET(MPI_Request, MPI_Isendrecv_replace, out, bytes, MPI_BYTE, right, 4, left, 4, WORLD);
    status = GET(MPI_Status, MPI_Wait, &request);
    CHECK_FILLED(out, bytes, left);
    CHECK_STATUS(status, left, 4, MPI_BYTE, bytes);
    free(out);
    free(in);
}

static void combined_send_and_receive(void) { at_every_size(exchange); }

static void synchronous_send_waits_for_its_receive(void) {
    MPI_Request request = GET(MPI_Request, MPI_Issend, &rank, 1, MPI_INT, right, TAG, WORLD);
    MPI_Probe(left, TAG, WORLD, MPI_STATUS_IGNORE);
    MPI_Barrier(WORLD);
    int done, received;
    MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    CHECK(!done);
    MPI_Barrier(WORLD);
    MPI_Recv(&received, 1, MPI_INT, left, TAG, WORLD, MPI_STATUS_IGNORE);
    await(request);
    CHECK_EQ(received, left);
}

/* The buffer is exactly as large as the standard's formula says, and serves one batch after another. */
static void buffered_sends_need_no_receive(void) {
    enum { BATCH = 3, BYTES = 300 * KIB + 1, ROOM = BATCH * (BYTES + MPI_BSEND_OVERHEAD) };
    static uint8_t data[BYTES];
    attach(ROOM);
    for (int batch = 0; batch < 4; batch++) {
        for (int i = 0; i < BATCH; i++) {
            fill(data, BYTES, rank + batch + i);
            MPI_Bsend(data, BYTES, MPI_BYTE, right, TAG, WORLD);
        }
        MPI_Barrier(WORLD);
        for (int i = 0; i < BATCH; i++) {
            MPI_Recv(data, BYTES, MPI_BYTE, left, TAG, WORLD, MPI_STATUS_IGNORE);
            CHECK_FILLED(data, BYTES, left + batch + i);
        }
        MPI_Barrier(WORLD);
    }
    detach(ROOM);
}

int main(void) {
    start();
    RUN(every_mode_and_size);
    RUN(to_self_and_to_nobody);
    RUN(synchronous_send_waits_for_its_receive);
    RUN(buffered_sends_need_no_receive);
    RUN(combined_send_and_receive);
    return finish();
}
