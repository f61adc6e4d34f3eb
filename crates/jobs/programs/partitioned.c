/* Partitioned sends and receives. */
#include "check.h"

#include <unistd.h>

static MPI_Request sender(void *data, int partitions, int count, MPI_Datatype type, int dest) {
    return GET(MPI_Request, MPI_Psend_init, data, partitions, count, type, dest, 4, WORLD, MPI_INFO_NULL);
}

static MPI_Request receiver(void *room, int partitions, int count, MPI_Datatype type, int source) {
    return GET(MPI_Request, MPI_Precv_init, room, partitions, count, type, source, 4, WORLD, MPI_INFO_NULL);
}

static bool arrived(MPI_Request request, int partition) { return GET(int, MPI_Parrived, request, partition); }

static void the_ends_may_cut_differently(void) {
    int cases[][3] = {{1, 1, 0}, {6, 4, 12}, {3, 7, 21 * KIB}, {4, 2, 2 * MIB}, {2000, 1, 2000}};
    EACH(each, cases) {
        int sent = (*each)[0], received = (*each)[1], length = (*each)[2];
        char *data = zeroed(length, 1), *room = zeroed(length, 1);
        MPI_Request requests[] = {sender(data, sent, length / sent, MPI_BYTE, right),
                                  receiver(room, received, length / received, MPI_BYTE, left)};
        for (int round = 0; round < 3; round++) {
            MPI_Status statuses[2];
            MPI_Startall(2, requests);
            fill(data, length, rank + round);
            for (int partition = sent - 1; partition >= 0; partition--) MPI_Pready(partition, requests[0]);
            MPI_Waitall(2, requests, statuses);
            CHECK_STATUS(statuses[1], left, 4, MPI_BYTE, length);
            CHECK_FILLED(room, length, left + round);
        }
        EACH(request, requests) MPI_Request_free(request);
        free(data), free(room);
    }
}

static void a_partition_arrives_when_all_that_it_overlaps_have(void) {
    int data[6] = {1, 2, 3, 4, 5, 6}, room[12] = {0};
    MPI_Datatype spaced = committed(GET(MPI_Datatype, MPI_Type_create_resized, MPI_INT, 0, 2 * sizeof(int)));
    MPI_Request requests[] = {sender(data, 3, 2, MPI_INT, right), receiver(room, 2, 3, spaced, left)};
    MPI_Type_free(&spaced);
    MPI_Startall(2, requests);
    MPI_Pready_list(2, INTS(2, 1), requests[0]);
    while (!arrived(requests[1], 1)) continue;
    CHECK(room[6] == 4 && room[10] == 6 && !arrived(requests[1], 0));
    MPI_Barrier(WORLD);
    MPI_Pready_range(0, 0, requests[0]);
    EACH(request, requests) await(*request);
    CHECK_INTS(room, INTS(1, 0, 2, 0, 3, 0, 4, 0, 5, 0, 6, 0), 12);
    CHECK(arrived(requests[1], 0) && arrived(MPI_REQUEST_NULL, 0));
    EACH(request, requests) MPI_Request_free(request);
}

/* The sender waits outside MPI, on a flag that the receiver raises. */
static void a_short_partition_arrives_while_its_sender_computes(void) {
    MPI_Comm host = GET(MPI_Comm, MPI_Comm_split_type, WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL);
    int place = GET(int, MPI_Comm_rank, host), data[2] = {5, 6}, room[2] = {0};
    volatile int *seen;
    MPI_Win win = GET(MPI_Win, MPI_Win_allocate_shared, place == 0 ? sizeof *seen : 0, 1, MPI_INFO_NULL, host, &seen);
    MPI_Win_shared_query(win, 0, &(MPI_Aint){0}, &(int){0}, &seen);
    if (place == 0) *seen = 0;
    MPI_Request end = MPI_REQUEST_NULL;
    if (place == 0 && GET(int, MPI_Comm_size, host) > 1) MPI_Psend_init(data, 2, 1, MPI_INT, 1, 0, host, MPI_INFO_NULL, &end);
    if (place == 1) MPI_Precv_init(room, 2, 1, MPI_INT, 0, 0, host, MPI_INFO_NULL, &end);
    MPI_Barrier(host);
    if (end != MPI_REQUEST_NULL) {
        MPI_Start(&end);
        if (place == 0) {
            MPI_Pready(0, end);
            while (!*seen) usleep(1000);
            MPI_Pready(1, end);
        } else {
            while (!arrived(end, 0)) continue;
            CHECK_EQ(room[0], 5);
            *seen = 1;
        }
        await(end), MPI_Request_free(&end);
    }
    MPI_Win_free(&win), MPI_Comm_free(&host);
}

static void ends_pair_up_in_the_order_of_making_and_apart_from_messages(void) {
    int data[3] = {10, 11, 12}, room[3] = {0}, plain = 0;
    MPI_Request wildcard = GET(MPI_Request, MPI_Irecv, &plain, 1, MPI_INT, left, MPI_ANY_TAG, WORLD), ends[3][2];
    for (int i = 0; i < 3; i++) {
        ends[i][0] = receiver(&room[i], 1, 1, MPI_INT, left);
        if (i == 0) MPI_Request_free(&ends[0][0]);
        ends[i][1] = sender(&data[i], 1, 1, MPI_INT, right);
    }
    MPI_Request_free(&ends[0][1]);
    for (int i = 2; i > 0; i--) {
        MPI_Startall(2, ends[i]);
        MPI_Pready(0, ends[i][1]);
        EACH(request, ends[i]) await(*request), MPI_Request_free(request);
    }
    MPI_Send(INTS(7), 1, MPI_INT, right, 4, WORLD);
    await(wildcard);
    CHECK(room[0] == 0 && room[1] == 11 && room[2] == 12 && plain == 7);
}

static void nobody_is_always_ready(void) {
    int value;
    MPI_Request ends[] = {sender(&value, 1, 1, MPI_INT, MPI_PROC_NULL), receiver(&value, 1, 1, MPI_INT, MPI_PROC_NULL)};
    MPI_Startall(2, ends);
    CHECK(arrived(ends[1], 0));
    MPI_Pready(0, ends[0]);
    EACH(request, ends) await(*request), MPI_Request_free(request);
}

static void mistakes_are_reported(void) {
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    int data[4] = {0}, room[3] = {0, 0, -1};
    MPI_Request send = sender(data, 2, 2, MPI_INT, right), receive = receiver(room, 2, 1, MPI_INT, left);
    CHECK_EQ(class_of(MPI_Pready(0, send)), MPI_ERR_REQUEST);
    MPI_Start(&send), MPI_Start(&receive);
    CHECK_EQ(class_of(MPI_Pready(0, receive)), MPI_ERR_REQUEST);
    CHECK_EQ(class_of(MPI_Pready(2, send)), MPI_ERR_ARG);
    CHECK_EQ(class_of(MPI_Pready_list(3, INTS(0, 1, 1), send)), MPI_ERR_REQUEST);
    CHECK_EQ(class_of(MPI_Wait(&receive, MPI_STATUS_IGNORE)), MPI_ERR_TRUNCATE);
    CHECK_EQ(room[2], -1);
    await(send);
    MPI_Request_free(&send), MPI_Request_free(&receive);
}

static void partitions_for_oneself_may_come_before_their_receive(void) {
    int data[4] = {1, 2, 3, 4}, room[4] = {0};
    MPI_Request send = sender(data, 4, 1, MPI_INT, rank);
    MPI_Start(&send);
    MPI_Pready_range(0, 3, send);
    MPI_Request receive = receiver(room, 2, 2, MPI_INT, rank);
    MPI_Start(&receive);
    await(send), await(receive);
    CHECK_INTS(room, data, 4);
    MPI_Request_free(&send), MPI_Request_free(&receive);
}

int main(void) {
    start();
    RUN(the_ends_may_cut_differently);
    RUN(a_partition_arrives_when_all_that_it_overlaps_have);
    RUN(a_short_partition_arrives_while_its_sender_computes);
    RUN(ends_pair_up_in_the_order_of_making_and_apart_from_messages);
    RUN(partitions_for_oneself_may_come_before_their_receive);
    RUN(nobody_is_always_ready);
    RUN(mistakes_are_reported);
    return finish();
}
