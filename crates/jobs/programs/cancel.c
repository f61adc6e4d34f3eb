/* An operation is either cancelled or completed, never both. */
#include "check.h"

enum { TAG = 3 };

static bool cancel(MPI_Request *request) {
    MPI_Cancel(request);
    MPI_Status status = GET(MPI_Status, MPI_Wait, request);
    return GET(int, MPI_Test_cancelled, &status);
}

static void cancelled_receive_takes_nothing(void) {
    int values[3] = {-1, -1, -1}, sources[3] = {left, MPI_ANY_SOURCE, left};
    MPI_Request requests[3];
    for (int i = 0; i < 3; i++) MPI_Irecv(&values[i], 1, MPI_INT, sources[i], TAG, WORLD, &requests[i]);
    CHECK(cancel(&requests[1]));
    CHECK(cancel(&requests[0]));
    MPI_Barrier(WORLD);
    MPI_Send(&rank, 1, MPI_INT, right, TAG, WORLD);
    await(requests[2]);
    CHECK_INTS(values, ((int[]){-1, -1, left}), 3);
}

static void matched_operations_complete(void) {
    int value;
    MPI_Request receive = GET(MPI_Request, MPI_Irecv, &value, 1, MPI_INT, left, TAG, WORLD);
    MPI_Request send = GET(MPI_Request, MPI_Issend, &rank, 1, MPI_INT, right, TAG, WORLD);
    for (int done = false; !done;) MPI_Request_get_status(receive, &done, MPI_STATUS_IGNORE);
    MPI_Barrier(WORLD);
    CHECK(!cancel(&receive));
    CHECK(!cancel(&send));
    CHECK_EQ(value, left);
}

static void cancelled_persistent_receive_starts_again(void) {
    int value;
    MPI_Request request = GET(MPI_Request, MPI_Recv_init, &value, 1, MPI_INT, left, TAG, WORLD);
    MPI_Start(&request);
    CHECK(cancel(&request));
    MPI_Start(&request);
    MPI_Barrier(WORLD);
    MPI_Send(&rank, 1, MPI_INT, right, TAG, WORLD);
    MPI_Status status = GET(MPI_Status, MPI_Wait, &request);
    CHECK(!GET(int, MPI_Test_cancelled, &status));
    CHECK_EQ(value, left);
    MPI_Request_free(&request);
}

static void unmatched_sends_are_withdrawn(void) {
    static uint8_t data[4 * MIB];
    static const struct {
        int (*send)(const void *, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request *);
        int bytes;
    } cases[] = {{MPI_Issend, 0}, {MPI_Issend, 8}, {MPI_Issend, sizeof data}, {MPI_Isend, sizeof data}};
    EACH(it, cases) {
        describe("cancel of a send of %d bytes", it->bytes);
        MPI_Request request = GET(MPI_Request, it->send, data, it->bytes, MPI_BYTE, right, TAG, WORLD);
        CHECK(cancel(&request));
        MPI_Barrier(WORLD);
        MPI_Status status = GET(MPI_Status, MPI_Sendrecv, data, 1, MPI_BYTE, right, TAG + 1, data + 1, 1,
                                MPI_BYTE, left, MPI_ANY_TAG, WORLD);
        CHECK_STATUS(status, left, TAG + 1, MPI_BYTE, 1);
        MPI_Barrier(WORLD);
    }
}

static void the_next_test_sees_a_send_to_itself_cancelled(void) {
    MPI_Request request = GET(MPI_Request, MPI_Issend, &rank, 1, MPI_INT, rank, TAG, WORLD);
    MPI_Cancel(&request);
    int done;
    MPI_Status status = GET(MPI_Status, MPI_Test, &request, &done);
    CHECK(done && GET(int, MPI_Test_cancelled, &status));
}

static void small_send_arrives_unless_cancelled(void) {
    MPI_Request request = GET(MPI_Request, MPI_Isend, &rank, 1, MPI_INT, right, TAG, WORLD);
    int cancelled = cancel(&request), value;
    MPI_Sendrecv_replace(&cancelled, 1, MPI_INT, right, TAG + 1, left, TAG + 1, WORLD, MPI_STATUS_IGNORE);
    request = GET(MPI_Request, MPI_Irecv, &value, 1, MPI_INT, left, TAG, WORLD);
    if (cancelled) {
        CHECK(cancel(&request));
    } else {
        await(request);
        CHECK_EQ(value, left);
    }
}

int main(void) {
    start();
    RUN(cancelled_receive_takes_nothing);
    RUN(cancelled_persistent_receive_starts_again);
    RUN(matched_operations_complete);
    RUN(the_next_test_sees_a_send_to_itself_cancelled);
    RUN(small_send_arrives_unless_cancelled);
    RUN(unmatched_sends_are_withdrawn);
    return finish();
}
