/* Objects outlive their freed handles while an operation uses them. */
#include "check.h"

enum { COUNT = 100 * KIB };

static int out[2 * COUNT], in[2 * COUNT];
static MPI_Comm comm;
static MPI_Datatype evens;

static void create(void) {
    for (int i = 0; i < 2 * COUNT; i++) out[i] = i + rank, in[i] = -1;
    MPI_Comm_dup(WORLD, &comm);
    evens = committed(GET(MPI_Datatype, MPI_Type_vector, COUNT, 1, 2, MPI_INT));
}

/* New objects take the freed places, so that a late look-up by handle finds the wrong thing. */
static void destroy(void) {
    MPI_Type_free(&evens);
    MPI_Comm_free(&comm);
    CHECK(comm == MPI_COMM_NULL);
    committed(GET(MPI_Datatype, MPI_Type_contiguous, 3, MPI_CHAR));
    MPI_Comm_dup(MPI_COMM_SELF, &comm);
}

static void check_evens(int times, int plus) {
    for (int i = 0; i < 2 * COUNT; i++) CHECK_EQ(in[i], i % 2 ? -1 : times * i + plus);
}

static void message(void) {
    create();
    MPI_Request receive = GET(MPI_Request, MPI_Irecv, in, 1, evens, left, 0, comm);
    MPI_Request send = GET(MPI_Request, MPI_Isend, out, 1, evens, right, 0, comm);
    destroy();
    await(receive);
    await(send);
    check_evens(1, left);
}

static void persistent_request(void) {
    create();
    MPI_Request pair[] = {GET(MPI_Request, MPI_Recv_init, in, 1, evens, left, 0, comm),
                          GET(MPI_Request, MPI_Send_init, out, 1, evens, right, 0, comm)};
    destroy();
    MPI_Startall(2, pair);
    MPI_Waitall(2, pair, MPI_STATUSES_IGNORE);
    EACH(request, pair) MPI_Request_free(request);
    check_evens(1, left);
}

static void probed_message(void) {
    create();
    MPI_Request send = GET(MPI_Request, MPI_Isend, out, 1, evens, right, 0, comm);
    MPI_Message message;
    MPI_Mprobe(left, 0, comm, &message, MPI_STATUS_IGNORE);
    MPI_Datatype kept = GET(MPI_Datatype, MPI_Type_dup, evens);
    destroy();
    MPI_Mrecv(in, 1, kept, &message, MPI_STATUS_IGNORE);
    await(send);
    MPI_Type_free(&kept);
    check_evens(1, left);
}

static void add_evens(void *from, void *into, int *count, MPI_Datatype *type) {
    CHECK_EQ(*count, 1);
    for (int i = 0; i < 2 * COUNT; i += 2) ((int *)into)[i] += ((int *)from)[i];
}

static void collective(void) {
    create();
    for (int round = 0; round < ROUNDS; round++) MPI_Barrier(comm);
    MPI_Op add = GET(MPI_Op, MPI_Op_create, add_evens, true);
    MPI_Request request = GET(MPI_Request, MPI_Iallreduce, out, in, 1, evens, add, comm);
    MPI_Op_free(&add);
    CHECK(add == MPI_OP_NULL);
    destroy();
    await(request);
    check_evens(size, size * (size - 1) / 2);
}

int main(void) {
    start();
    RUN(message);
    RUN(persistent_request);
    RUN(probed_message);
    RUN(collective);
    return finish();
}
