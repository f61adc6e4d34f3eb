/* Many nonblocking collectives at once, over more communicators than there are shared slots. */
#include "check.h"

enum { COMMS = 120, DEPTH = 6, WAVES = ROUNDS / DEPTH, LONGEST = 5 * KIB };
enum kind { ALLREDUCE, BCAST, ALLGATHER, SCAN, BARRIER, KINDS };

static struct operation {
    enum kind kind;
    int serial, count, *data;
    MPI_Request request;
} operations[COMMS][DEPTH];

static void begin(struct operation *it, MPI_Comm comm, int serial) {
    static const int counts[] = {1, 1, 3, 100, LONGEST};
    int count = counts[noise(serial, 0) % LENGTH(counts)], root = serial % size;
    *it = (struct operation){noise(serial, 1) % KINDS, serial, count, zeroed(count * size, sizeof(int))};
    int *mine = it->data + (it->kind == ALLGATHER ? rank * count : 0);
    for (int i = 0; i < count; i++) mine[i] = serial + i + rank;

    if (it->kind == ALLREDUCE)
        MPI_Iallreduce(MPI_IN_PLACE, it->data, count, MPI_INT, MPI_MAX, comm, &it->request);
    if (it->kind == BCAST) MPI_Ibcast(it->data, count, MPI_INT, root, comm, &it->request);
    if (it->kind == ALLGATHER)
        MPI_Iallgather(MPI_IN_PLACE, 0, MPI_INT, it->data, count, MPI_INT, comm, &it->request);
    if (it->kind == SCAN) MPI_Iscan(MPI_IN_PLACE, it->data, count, MPI_INT, MPI_MIN, comm, &it->request);
    if (it->kind == BARRIER) MPI_Ibarrier(comm, &it->request);
}

static void end(struct operation *it) {
    describe("operation %d, of kind %d and %d ints", it->serial, it->kind, it->count);
    await(it->request);
    int owners[KINDS] = {[ALLREDUCE] = size - 1, [BCAST] = it->serial % size, [BARRIER] = rank};
    for (int block = 0; block < (it->kind == ALLGATHER ? size : 1); block++)
        for (int i = 0; i < it->count; i++)
            CHECK_EQ(it->data[block * it->count + i], it->serial + i + owners[it->kind] + block);
    free(it->data);
}

/* Each rank goes through the communicators in an order of its own, and waits for the newest operation first.
 */
static void waves_of_collectives(void) {
    MPI_Comm comms[COMMS];
    EACH(comm, comms) MPI_Comm_dup(WORLD, comm);
    for (int wave = 0; wave < WAVES; wave++) {
        for (int step = 0; step < COMMS; step++) {
            int c = ((rank % 2 ? COMMS - step : step) + 7 * rank) % COMMS;
            for (int i = 0; i < DEPTH; i++)
                begin(&operations[c][i], comms[c], (wave * COMMS + c) * DEPTH + i);
        }
        int sum = 1;
        MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, comms[wave]);
        CHECK_EQ(sum, size);
        for (int c = 0; c < COMMS; c++)
            for (int i = DEPTH - 1; i >= 0; i--) end(&operations[(c + rank) % COMMS][i]);
    }
    EACH(comm, comms) MPI_Comm_free(comm);
}

static void deep_queue_on_one_communicator(void) {
    for (int i = 0; i < COMMS * DEPTH; i++) begin(&operations[i / DEPTH][i % DEPTH], WORLD, i);
    for (int i = COMMS * DEPTH - 1; i >= 0; i--) end(&operations[i / DEPTH][i % DEPTH]);
}

/* Rank 0 starts a collective only after a message that the last rank sends once it has started its own. */
static void collectives_and_messages_do_not_mix(void) {
    for (int round = 0; round < ROUNDS; round++) {
        int received = -1;
        MPI_Request receive = MPI_REQUEST_NULL;
        if (rank == 0) MPI_Irecv(&received, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &receive);
        if (rank == 0 && size > 1) MPI_Wait(&receive, MPI_STATUS_IGNORE);
        begin(operations[0], WORLD, round);
        if (rank == size - 1) MPI_Ssend(&round, 1, MPI_INT, 0, 0, WORLD);
        end(operations[0]);
        await(receive);
        CHECK_EQ(received, rank == 0 ? round : -1);
    }
}

int main(void) {
    start();
    RUN(waves_of_collectives);
    RUN(deep_queue_on_one_communicator);
    RUN(collectives_and_messages_do_not_mix);
    return finish();
}
