/* Every way to complete a request, for ordinary and persistent ones. */
#include "check.h"

enum { COUNT = 6, NULL_AT = 2 };

/* Each form completes all the requests, and leaves every active one's status at its index. */
typedef void completion(MPI_Request *requests, MPI_Status *statuses);

static void by_wait(MPI_Request *requests, MPI_Status *statuses) {
    for (int i = 0; i < COUNT; i++) MPI_Wait(&requests[i], &statuses[i]);
}

static void by_test(MPI_Request *requests, MPI_Status *statuses) {
    for (int i = 0, done; i < COUNT; i += done) MPI_Test(&requests[i], &done, &statuses[i]);
}

static void by_get_status(MPI_Request *requests, MPI_Status *statuses) {
    for (int i = 0, done; i < COUNT; i += done) MPI_Request_get_status(requests[i], &done, &statuses[i]);
    MPI_Status again[COUNT];
    by_wait(requests, again);
    for (int i = 0; i < COUNT; i++)
        if (i != NULL_AT) CHECK_EQ(again[i].MPI_TAG, statuses[i].MPI_TAG);
}

static void by_waitall(MPI_Request *requests, MPI_Status *statuses) {
    MPI_Waitall(COUNT, requests, statuses);
}

static void by_testall(MPI_Request *requests, MPI_Status *statuses) {
    for (int done = false; !done;) MPI_Testall(COUNT, requests, &done, statuses);
}

static void by_waitany(MPI_Request *requests, MPI_Status *statuses) {
    for (int index = 0; index != MPI_UNDEFINED;) {
        MPI_Status status = GET(MPI_Status, MPI_Waitany, COUNT, requests, &index);
        if (index != MPI_UNDEFINED) statuses[index] = status;
    }
}

static void by_testany(MPI_Request *requests, MPI_Status *statuses) {
    for (int index = 0, done = false; !done || index != MPI_UNDEFINED;) {
        MPI_Status status = GET(MPI_Status, MPI_Testany, COUNT, requests, &index, &done);
        if (index != MPI_UNDEFINED) statuses[index] = status;
    }
}

static void by_some(int (*some)(int, MPI_Request *, int *, int *, MPI_Status *), MPI_Request *requests,
                    MPI_Status *statuses) {
    MPI_Status found[COUNT];
    for (int count = 0, indices[COUNT]; count != MPI_UNDEFINED;) {
        some(COUNT, requests, &count, indices, found);
        CHECK(count != 0 || some == MPI_Testsome);
        for (int i = 0; i < count; i++) statuses[indices[i]] = found[i];
    }
}

static void by_waitsome(MPI_Request *requests, MPI_Status *statuses) {
    by_some(MPI_Waitsome, requests, statuses);
}
static void by_testsome(MPI_Request *requests, MPI_Status *statuses) {
    by_some(MPI_Testsome, requests, statuses);
}

static const struct form {
    const char *name;
    completion *complete;
} forms[] = {
    {"Wait", by_wait},       {"Test", by_test},         {"Request_get_status", by_get_status},
    {"Waitall", by_waitall}, {"Testall", by_testall},   {"Waitany", by_waitany},
    {"Testany", by_testany}, {"Waitsome", by_waitsome}, {"Testsome", by_testsome},
};

static const int lengths[COUNT] = {4, 200 * KIB, 0, 0, 5 * KIB, 33};
static uint8_t in[COUNT][200 * KIB], out[200 * KIB];

static void check_nothing_completes(MPI_Request *requests) {
    int done, index, indices[COUNT];
    MPI_Status statuses[COUNT];
    MPI_Test(requests, &done, statuses);
    CHECK(!done);
    MPI_Request_get_status(requests[0], &done, statuses);
    CHECK(!done);
    MPI_Testall(COUNT, requests, &done, statuses);
    CHECK(!done);
    MPI_Testany(COUNT, requests, &index, &done, statuses);
    CHECK(!done && index == MPI_UNDEFINED);
    MPI_Testsome(COUNT, requests, &done, indices, statuses);
    CHECK_EQ(done, 0);
}

/* Sends to the active receives, last first, and completes them. */
static void feed(const struct form *form, MPI_Request *requests) {
    check_nothing_completes(requests);
    MPI_Barrier(WORLD);
    fill(out, sizeof out, rank + (form - forms));
    MPI_Request sends[COUNT];
    for (int i = COUNT - 1; i >= 0; i--)
        MPI_Isend(out, lengths[i], MPI_BYTE, i == NULL_AT ? MPI_PROC_NULL : right, i, WORLD, &sends[i]);

    MPI_Status statuses[COUNT] = {0};
    form->complete(requests, statuses);
    for (int i = 0; i < COUNT; i++) {
        if (i == NULL_AT) continue;
        CHECK_STATUS(statuses[i], left, i, MPI_BYTE, lengths[i]);
        CHECK_FILLED(in[i], lengths[i], left + (form - forms));
    }
    EACH(send, sends) await(*send);
}

static void ordinary_requests_become_null(void) {
    EACH(form, forms) {
        describe("%s", form->name);
        MPI_Request requests[COUNT] = {[NULL_AT] = MPI_REQUEST_NULL};
        for (int i = 0; i < COUNT; i++)
            if (i != NULL_AT) MPI_Irecv(in[i], sizeof in[i], MPI_BYTE, left, i, WORLD, &requests[i]);
        feed(form, requests);
        EACH(request, requests) CHECK(*request == MPI_REQUEST_NULL);
    }
}

static void persistent_requests_become_inactive(void) {
    MPI_Request requests[COUNT];
    for (int i = 0; i < COUNT; i++)
        MPI_Recv_init(in[i], sizeof in[i], MPI_BYTE, left, i, WORLD, &requests[i]);
    EACH(form, forms) {
        describe("%s of persistent requests", form->name);
        MPI_Startall(NULL_AT, requests);
        MPI_Startall(COUNT - NULL_AT - 1, requests + NULL_AT + 1);
        feed(form, requests);
    }
    EACH(request, requests) {
        MPI_Status status = GET(MPI_Status, MPI_Wait, request);
        CHECK_STATUS(status, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_BYTE, 0);
        CHECK(*request != MPI_REQUEST_NULL);
        MPI_Request_free(request);
        CHECK(*request == MPI_REQUEST_NULL);
        status = GET(MPI_Status, MPI_Wait, request);
        CHECK_STATUS(status, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_BYTE, 0);
    }
}

static void persistent_send_reads_its_buffer_at_each_start(void) {
    EACH(bytes, lengths) {
        MPI_Request pair[] = {GET(MPI_Request, MPI_Recv_init, in[0], *bytes, MPI_BYTE, left, 0, WORLD),
                              GET(MPI_Request, MPI_Send_init, out, *bytes, MPI_BYTE, right, 0, WORLD)};
        for (int round = 0; round < 10; round++) {
            fill(out, *bytes, rank + round);
            MPI_Startall(2, pair);
            MPI_Waitall(2, pair, MPI_STATUSES_IGNORE);
            CHECK_FILLED(in[0], *bytes, left + round);
        }
        EACH(request, pair) MPI_Request_free(request);
    }
}

static void failed_testall_completes_nothing(void) {
    MPI_Request pair[] = {GET(MPI_Request, MPI_Isend, out, 1, MPI_BYTE, rank, 1, WORLD),
                          GET(MPI_Request, MPI_Irecv, in[0], 1, MPI_BYTE, rank, 2, WORLD)};
    MPI_Recv(in[1], 1, MPI_BYTE, rank, 1, WORLD, MPI_STATUS_IGNORE);
    int done;
    MPI_Testall(2, pair, &done, MPI_STATUSES_IGNORE);
    CHECK(!done && pair[0] != MPI_REQUEST_NULL);
    MPI_Send(out, 1, MPI_BYTE, rank, 2, WORLD);
    MPI_Waitall(2, pair, MPI_STATUSES_IGNORE);
}

static void freed_send_is_still_delivered(void) {
    fill(out, sizeof out, rank);
    for (int i = 0; i < COUNT; i++) {
        MPI_Request request = GET(MPI_Request, MPI_Isend, out, lengths[i], MPI_BYTE, right, i, WORLD);
        MPI_Request_free(&request);
        CHECK(request == MPI_REQUEST_NULL);
    }
    MPI_Barrier(WORLD);
    for (int i = 0; i < COUNT; i++) {
        MPI_Recv(in[i], lengths[i], MPI_BYTE, left, i, WORLD, MPI_STATUS_IGNORE);
        CHECK_FILLED(in[i], lengths[i], left);
    }
}

int main(void) {
    start();
    RUN(ordinary_requests_become_null);
    RUN(persistent_requests_become_inactive);
    RUN(persistent_send_reads_its_buffer_at_each_start);
    RUN(failed_testall_completes_nothing);
    RUN(freed_send_is_still_delivered);
    return finish();
}
