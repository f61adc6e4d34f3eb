/* Generalized requests: when each callback runs, and what comes of its result. */
#include <pthread.h>
#include <unistd.h>

#include "check.h"

typedef struct {
    int queries, frees, cancels, was_complete, query_code;
} Calls;

static int query(void *state, MPI_Status *status) {
    Calls *calls = state;
    calls->queries++;
    status->MPI_SOURCE = 5;
    status->MPI_TAG = 6;
    MPI_Status_set_elements(status, MPI_INT, 7);
    MPI_Status_set_cancelled(status, calls->cancels > 0);
    return calls->query_code;
}

static int release(void *state) {
    ((Calls *)state)->frees++;
    return MPI_SUCCESS;
}

static int cancel(void *state, int complete) {
    Calls *calls = state;
    calls->cancels++;
    calls->was_complete = complete;
    return MPI_SUCCESS;
}

static MPI_Request begin(Calls *calls) {
    return GET(MPI_Request, MPI_Grequest_start, query, release, cancel, calls);
}

static void inspecting_queries_and_waiting_also_frees(void) {
    Calls calls = {0};
    MPI_Request request = begin(&calls);
    int done;
    MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    CHECK(!done && calls.queries == 0);
    MPI_Grequest_complete(request);
    MPI_Request_get_status(request, &done, MPI_STATUS_IGNORE);
    CHECK(done && calls.queries == 1 && calls.frees == 0);
    MPI_Status status = GET(MPI_Status, MPI_Wait, &request);
    CHECK_STATUS(status, 5, 6, MPI_INT, 7);
    CHECK(request == MPI_REQUEST_NULL && calls.queries == 2 && calls.frees == 1);
}

static void the_later_of_free_and_complete_frees(void) {
    for (int complete_first = 0; complete_first < 2; complete_first++) {
        Calls calls = {0};
        MPI_Request request = begin(&calls), copy = request;
        complete_first ? MPI_Grequest_complete(copy) : MPI_Request_free(&request);
        CHECK_EQ(calls.frees, 0);
        complete_first ? MPI_Request_free(&request) : MPI_Grequest_complete(copy);
        CHECK(calls.frees == 1 && calls.queries == 0);
    }
}

static void cancel_is_told_whether_it_is_too_late(void) {
    Calls calls = {0};
    MPI_Request request = begin(&calls);
    MPI_Cancel(&request);
    CHECK(calls.cancels == 1 && !calls.was_complete);
    MPI_Grequest_complete(request);
    MPI_Cancel(&request);
    CHECK(calls.cancels == 2 && calls.was_complete);
    MPI_Status status = GET(MPI_Status, MPI_Wait, &request);
    CHECK(GET(int, MPI_Test_cancelled, &status));
}

static void a_callbacks_failure_is_in_its_status(void) {
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    Calls calls[2] = {{0}, {.query_code = MPI_ERR_IO}};
    MPI_Request requests[2] = {begin(&calls[0]), begin(&calls[1])};
    EACH(request, requests) MPI_Grequest_complete(*request);
    CHECK_EQ(class_of(MPI_Grequest_complete(requests[0])), MPI_ERR_REQUEST);
    MPI_Status statuses[2];
    CHECK_EQ(class_of(MPI_Waitall(2, requests, statuses)), MPI_ERR_IN_STATUS);
    CHECK(statuses[0].MPI_ERROR == MPI_SUCCESS && statuses[1].MPI_ERROR == MPI_ERR_IO);
    CHECK(calls[0].frees == 1 && calls[1].frees == 1);
}

static void *complete_later(void *request) {
    usleep(20000);
    MPI_Grequest_complete(*(MPI_Request *)request);
    return NULL;
}

static void another_thread_ends_a_wait(void) {
    Calls calls = {0};
    MPI_Request request = begin(&calls);
    pthread_t thread;
    pthread_create(&thread, NULL, complete_later, &request);
    await(request);
    pthread_join(thread, NULL);
    CHECK_EQ(calls.frees, 1);
}

int main(void) {
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &(int){0});
    locate();
    RUN(inspecting_queries_and_waiting_also_frees);
    RUN(the_later_of_free_and_complete_frees);
    RUN(cancel_is_told_whether_it_is_too_late);
    RUN(a_callbacks_failure_is_in_its_status);
    RUN(another_thread_ends_a_wait);
    return finish();
}
