/* Operations finish at their peers while the rank that started them stays outside MPI. */
#include <sys/stat.h>
#include <unistd.h>

#include "check.h"

enum { COUNT = MIB, MESSAGES = 300, PATIENCE_MS = 20000 };

static int out[2 * COUNT], in[2 * COUNT], serial;

/* Rank 0 makes no MPI call until each other rank has finished its requests and said so in the file system. */
static void finish_without_rank_0(int count, MPI_Request *requests) {
    char name[40];
    serial++;
    for (int peer = 1, waited_ms = 0; rank == 0 && peer < size; peer++) {
        sprintf(name, "finished-%d-%d", serial, peer);
        for (; access(name, F_OK) != 0; usleep(1000)) CHECK(waited_ms++ < PATIENCE_MS);
    }
    for (int i = 0; i < count; i++) await(requests[i]);
    sprintf(name, "finished-%d-%d", serial, rank);
    CHECK_EQ(mkdir(name, 0700), 0);
}

static void ring_of_messages(int messages, int count, MPI_Datatype type, int stride) {
    describe("%d messages of %d ints with stride %d", messages, count, stride);
    MPI_Request requests[2 * MESSAGES];
    memset(in, 0, sizeof in);
    for (int i = 0; i < messages; i++) {
        MPI_Irecv(in + i * count * stride, count, type, left, 0, WORLD, &requests[2 * i]);
        MPI_Issend(out + i * count * stride, count, type, right, 0, WORLD, &requests[2 * i + 1]);
    }
    finish_without_rank_0(2 * messages, requests);
    for (int i = 0; i < messages * count * stride; i++) CHECK_EQ(in[i], i % stride ? 0 : i + left);
}

static void messages(void) {
    MPI_Datatype spaced = committed(GET(MPI_Datatype, MPI_Type_create_resized, MPI_INT, 0, 2 * sizeof(int)));
    ring_of_messages(1, 1, MPI_INT, 1);
    ring_of_messages(1, COUNT, MPI_INT, 1);
    ring_of_messages(1, COUNT, spaced, 2);
    ring_of_messages(MESSAGES, COUNT / MESSAGES, MPI_INT, 1);
    MPI_Type_free(&spaced);
}

static void collectives(void) {
    for (int round = 0; round < ROUNDS; round++) {
        int count = round % 16 == 15 || round == 0 ? COUNT : 1 + round;
        describe("collectives of %d ints, round %d", count, round);
        MPI_Request requests[] = {
            GET(MPI_Request, MPI_Iallreduce, out, in, count, MPI_INT, MPI_MAX, WORLD),
            GET(MPI_Request, MPI_Ibcast, rank ? in + COUNT : out, count, MPI_INT, 0, WORLD),
            GET(MPI_Request, MPI_Ibarrier, WORLD)};
        finish_without_rank_0(LENGTH(requests), requests);
        for (int i = 0; i < count; i++) CHECK(in[i] == i + size - 1 && (rank == 0 || in[COUNT + i] == i));
        memset(in, 0, count * sizeof *in);
        memset(in + COUNT, 0, count * sizeof *in);
    }
}

int main(void) {
    start();
    for (int i = 0; i < LENGTH(out); i++) out[i] = i + rank;
    RUN(messages);
    RUN(collectives);
    return finish();
}
