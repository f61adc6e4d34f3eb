/* Which message a receive or a probe gets. */
#include "check.h"

enum { MESSAGES = 60, TAGS = 3, LONGEST = 100 * KIB };

/* Neighbouring messages take different protocols. */
static int length_of(int message) {
    static const int lengths[] = {4, LONGEST, 40, 9 * KIB, 4, 33 * KIB, 700};
    return lengths[message % LENGTH(lengths)];
}

static struct {
    MPI_Request request;
    void *data;
} sends[MESSAGES];

static void begin_sends(void) {
    for (int i = 0; i < MESSAGES; i++) {
        sends[i].data = filled(length_of(i), i);
        MPI_Isend(sends[i].data, length_of(i), MPI_BYTE, right, i % TAGS, WORLD, &sends[i].request);
    }
}

static void end_sends(void) {
    EACH(send, sends) {
        await(send->request);
        free(send->data);
    }
}

static void check_message(int message, MPI_Status status, const void *data) {
    CHECK_STATUS(status, left, message % TAGS, MPI_BYTE, length_of(message));
    CHECK_FILLED(data, length_of(message), message);
}

/* Chooses a tag for the next receive, and takes the message that MPI's order gives to it. */
static int choose(uint32_t dice, bool taken[MESSAGES], int *tag) {
    *tag = dice % (TAGS + 1);
    if (*tag < TAGS)
        for (int i = *tag; i < MESSAGES; i += TAGS)
            if (!taken[i]) return taken[i] = true, i;
    *tag = MPI_ANY_TAG;
    int oldest = 0;
    while (taken[oldest]) oldest++;
    return taken[oldest] = true, oldest;
}

static void wildcards_keep_order(void) {
    static uint8_t data[MESSAGES][LONGEST];
    for (int seed = 0; seed < 8; seed++) {
        bool send_first = seed % 2, taken[MESSAGES] = {0};
        describe("seed %d, %s first", seed, send_first ? "sends" : "receives");
        if (send_first) begin_sends();
        MPI_Barrier(WORLD);

        MPI_Request receives[MESSAGES];
        int expected[MESSAGES], tag;
        for (int i = 0; i < MESSAGES; i++) {
            expected[i] = choose(noise(seed, i) >> 16, taken, &tag);
            int source = noise(seed, i) >> 31 ? left : MPI_ANY_SOURCE;
            MPI_Irecv(data[i], LONGEST, MPI_BYTE, source, tag, WORLD, &receives[i]);
        }
        MPI_Barrier(WORLD);
        if (!send_first) begin_sends();

        for (int i = 0; i < MESSAGES; i++)
            check_message(expected[i], GET(MPI_Status, MPI_Wait, &receives[i]), data[i]);
        end_sends();
    }
}

static void each_source_keeps_its_order(void) {
    enum { EACH_SENDS = 2000 };
    if (rank != 0) {
        for (int i = 0; i < EACH_SENDS; i++) MPI_Send(&i, 1, MPI_INT, 0, rank, WORLD);
        return;
    }
    int *next = zeroed(size, sizeof *next), received;
    for (int i = 0; i < (size - 1) * EACH_SENDS; i++) {
        MPI_Status status =
            GET(MPI_Status, MPI_Recv, &received, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD);
        CHECK_EQ(status.MPI_TAG, status.MPI_SOURCE);
        CHECK_EQ(received, next[status.MPI_SOURCE]++);
    }
    free(next);
}

static void deep_queue_is_received_backwards(void) {
    enum { DEPTH = 5000 };
    static MPI_Request requests[DEPTH];
    static int values[DEPTH];
    for (int tag = 0; tag < DEPTH; tag++) {
        values[tag] = tag + rank;
        MPI_Isend(&values[tag], 1, MPI_INT, right, tag, WORLD, &requests[tag]);
    }
    for (int tag = DEPTH - 1, received; tag >= 0; tag--) {
        MPI_Recv(&received, 1, MPI_INT, left, tag, WORLD, MPI_STATUS_IGNORE);
        CHECK_EQ(received, tag + left);
    }
    EACH(request, requests) await(*request);
}

static void largest_tag_is_kept_whole(void) {
    int *largest;
    CHECK(GET(int, MPI_Comm_get_attr, WORLD, MPI_TAG_UB, &largest));
    MPI_Status status = GET(MPI_Status, MPI_Sendrecv, NULL, 0, MPI_INT, right, *largest, NULL, 0, MPI_INT,
                            left, MPI_ANY_TAG, WORLD);
    CHECK_STATUS(status, left, *largest, MPI_INT, 0);
}

static void probes_leave_the_message(void) {
    static uint8_t data[LONGEST];
    begin_sends();
    for (int i = 0; i < MESSAGES; i++) {
        MPI_Status status;
        int found = false;
        while (!found) MPI_Iprobe(MPI_ANY_SOURCE, i % TAGS, WORLD, &found, &status);
        CHECK_STATUS(status, left, i % TAGS, MPI_BYTE, length_of(i));
        MPI_Probe(left, MPI_ANY_TAG, WORLD, &status);
        CHECK_STATUS(status, left, i % TAGS, MPI_BYTE, length_of(i));
        MPI_Iprobe(left, TAGS, WORLD, &found, &status);
        CHECK(!found);
        check_message(i, GET(MPI_Status, MPI_Recv, data, LONGEST, MPI_BYTE, left, MPI_ANY_TAG, WORLD), data);
    }
    end_sends();
}

static void matched_probes_take_the_message(void) {
    static uint8_t data[LONGEST];
    MPI_Message messages[MESSAGES];
    MPI_Status status;
    int found;
    begin_sends();
    for (int i = 0; i < MESSAGES; i++) {
        if (i % 2) MPI_Mprobe(left, MPI_ANY_TAG, WORLD, &messages[i], &status);
        else
            for (found = false; !found;)
                MPI_Improbe(MPI_ANY_SOURCE, i % TAGS, WORLD, &found, &messages[i], &status);
        CHECK_STATUS(status, left, i % TAGS, MPI_BYTE, length_of(i));
    }
    MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &found, &status);
    CHECK(!found);

    for (int i = MESSAGES - 1; i >= 0; i--) {
        if (i % 4 < 2) {
            MPI_Mrecv(data, LONGEST, MPI_BYTE, &messages[i], &status);
        } else {
            MPI_Request request = GET(MPI_Request, MPI_Imrecv, data, LONGEST, MPI_BYTE, &messages[i]);
            MPI_Wait(&request, &status);
        }
        CHECK(messages[i] == MPI_MESSAGE_NULL);
        check_message(i, status, data);
    }
    end_sends();
}

static void probes_of_nobody_succeed_at_once(void) {
    MPI_Status status = GET(MPI_Status, MPI_Probe, MPI_PROC_NULL, 1, WORLD);
    CHECK_STATUS(status, MPI_PROC_NULL, MPI_ANY_TAG, MPI_INT, 0);
    int found;
    MPI_Iprobe(MPI_PROC_NULL, 1, WORLD, &found, MPI_STATUS_IGNORE);
    CHECK(found);

    MPI_Message message;
    MPI_Mprobe(MPI_PROC_NULL, 1, WORLD, &message, MPI_STATUS_IGNORE);
    CHECK(message == MPI_MESSAGE_NO_PROC);
    status = GET(MPI_Status, MPI_Mrecv, &found, 1, MPI_INT, &message);
    CHECK_STATUS(status, MPI_PROC_NULL, MPI_ANY_TAG, MPI_INT, 0);
    CHECK(message == MPI_MESSAGE_NULL);
}

int main(void) {
    start();
    RUN(wildcards_keep_order);
    RUN(each_source_keeps_its_order);
    RUN(deep_queue_is_received_backwards);
    RUN(largest_tag_is_kept_whole);
    RUN(probes_leave_the_message);
    RUN(matched_probes_take_the_message);
    RUN(probes_of_nobody_succeed_at_once);
    return finish();
}
