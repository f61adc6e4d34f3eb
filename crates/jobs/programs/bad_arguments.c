/* A bad argument gives the right class through the error handler, and a message that names it. */
#include "check.h"

/* The call must fail with `class`, and its message must go on, after the call's name, as `...` formats. */
#define REFUSED(class, call, arguments, ...) check_error(#call, call arguments, class, __VA_ARGS__)

static bool counting;
static int handled, data[2], result[2], number;
static MPI_Request request;
static MPI_Datatype type;
static MPI_Comm comm;

static void count_error(MPI_Comm *comm, int *code, ...) { handled++; }

__attribute__((format(printf, 4, 5))) static void check_error(const char *call, int code, int class,
                                                              const char *format, ...) {
    char message[MPI_MAX_ERROR_STRING], expected[200];
    va_list arguments;
    va_start(arguments, format);
    int prefix = sprintf(expected, "%s: ", call);
    vsnprintf(expected + prefix, sizeof expected - prefix, format, arguments);
    va_end(arguments);

    MPI_Error_string(code, message, INTS(0));
    describe("expected \"%s\", got \"%s\"", expected, message);
    CHECK_EQ(class_of(code), class);
    CHECK(strstr(message, expected));
    CHECK_EQ(handled, counting);
    handled = 0;
}

static void numbers_out_of_range(void) {
    MPI_Group world = GET(MPI_Group, MPI_Comm_group, WORLD), group;
    REFUSED(MPI_ERR_COUNT, MPI_Send, (data, -1, MPI_INT, 0, 0, WORLD),
            "count is -1, but must not be negative");
    REFUSED(MPI_ERR_COUNT, MPI_Irecv, (data, -2, MPI_INT, 0, 0, WORLD, &request), "count is -2");
    REFUSED(MPI_ERR_COUNT, MPI_Sendrecv,
            (data, 1, MPI_INT, 0, 0, result, -3, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE), "recvcount is -3");
    REFUSED(MPI_ERR_COUNT, MPI_Bcast, (data, -4, MPI_INT, 0, WORLD), "count is -4");
    REFUSED(MPI_ERR_COUNT, MPI_Allgather, (data, -5, MPI_INT, result, 0, MPI_INT, WORLD), "sendcount is -5");
    REFUSED(MPI_ERR_COUNT, MPI_Type_vector, (-6, 1, 1, MPI_INT, &type), "count is -6");
    REFUSED(MPI_ERR_COUNT, MPI_Allgatherv,
            (data, 0, MPI_INT, result, INTS(-7), INTS(0), MPI_INT, MPI_COMM_SELF), "recvcounts[0] is -7");
    REFUSED(MPI_ERR_RANK, MPI_Send, (data, 1, MPI_INT, size, 0, WORLD), "dest is %d", size);
    REFUSED(MPI_ERR_RANK, MPI_Isend, (data, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, &request), "dest is ");
    REFUSED(MPI_ERR_RANK, MPI_Recv, (data, 1, MPI_INT, -9, 0, WORLD, MPI_STATUS_IGNORE), "source is -9");
    REFUSED(MPI_ERR_RANK, MPI_Probe, (size, 0, WORLD, MPI_STATUS_IGNORE), "source is %d", size);
    REFUSED(MPI_ERR_RANK, MPI_Group_incl, (world, 1, &size, &group), "ranks[0] is %d", size);
    REFUSED(MPI_ERR_TAG, MPI_Send, (data, 1, MPI_INT, 0, MPI_ANY_TAG, WORLD), "tag is ");
    REFUSED(MPI_ERR_TAG, MPI_Irecv, (data, 1, MPI_INT, 0, -9, WORLD, &request), "tag is -9");
    REFUSED(MPI_ERR_ROOT, MPI_Bcast, (data, 1, MPI_INT, size, WORLD), "root is %d", size);
    REFUSED(MPI_ERR_ROOT, MPI_Ireduce, (data, result, 1, MPI_INT, MPI_SUM, -9, WORLD, &request),
            "root is -9");
    REFUSED(MPI_ERR_ARG, MPI_Comm_split, (WORLD, -9, 0, &comm), "color is -9");
    REFUSED(MPI_ERR_DIMS, MPI_Dims_create, (7, 2, INTS(2, 0)), "%s", "");
    MPI_Group_free(&world);

    int *largest;
    CHECK(GET(int, MPI_Comm_get_attr, WORLD, MPI_TAG_UB, &largest));
    if (*largest < INT32_MAX)
        REFUSED(MPI_ERR_TAG, MPI_Send, (data, 1, MPI_INT, 0, *largest + 1, WORLD), "tag is %d", *largest + 1);
}

static void null_and_mistaken_handles(void) {
    REFUSED(MPI_ERR_COMM, MPI_Send, (data, 1, MPI_INT, 0, 0, MPI_COMM_NULL), "comm is ");
    REFUSED(MPI_ERR_COMM, MPI_Barrier, ((MPI_Comm)MPI_INT), "comm is ");
    REFUSED(MPI_ERR_COMM, MPI_Comm_rank, ((MPI_Comm)0, &number), "comm is ");
    REFUSED(MPI_ERR_COMM, MPI_Comm_free, (&(MPI_Comm){WORLD}), "comm is ");
    REFUSED(MPI_ERR_TYPE, MPI_Send, (data, 1, MPI_DATATYPE_NULL, 0, 0, WORLD), "datatype is ");
    REFUSED(MPI_ERR_TYPE, MPI_Bcast, (data, 1, (MPI_Datatype)WORLD, 0, WORLD), "datatype is ");
    REFUSED(MPI_ERR_TYPE, MPI_Type_contiguous, (1, MPI_DATATYPE_NULL, &type), "oldtype is ");
    REFUSED(MPI_ERR_TYPE, MPI_Type_free, (&(MPI_Datatype){MPI_INT}), "datatype is ");
    REFUSED(MPI_ERR_OP, MPI_Allreduce, (data, result, 1, MPI_INT, MPI_OP_NULL, WORLD), "op is ");
    REFUSED(MPI_ERR_OP, MPI_Allreduce, (data, result, 1, MPI_INT, (MPI_Op)MPI_INT, WORLD), "op is ");
    REFUSED(MPI_ERR_GROUP, MPI_Group_size, (MPI_GROUP_NULL, &number), "group is ");
    REFUSED(MPI_ERR_REQUEST, MPI_Wait, (&(MPI_Request){(MPI_Request)WORLD}, MPI_STATUS_IGNORE),
            "request is ");
    REFUSED(MPI_ERR_REQUEST, MPI_Start, (&(MPI_Request){MPI_REQUEST_NULL}), "request is ");
    REFUSED(MPI_ERR_INFO, MPI_Info_set, (MPI_INFO_NULL, "key", "value"), "info is ");
    REFUSED(MPI_ERR_KEYVAL, MPI_Comm_set_attr, (WORLD, MPI_KEYVAL_INVALID, NULL), "comm_keyval is ");
    REFUSED(MPI_ERR_KEYVAL, MPI_Comm_set_attr, (WORLD, MPI_TAG_UB, NULL), "comm_keyval is ");
    REFUSED(MPI_ERR_TOPOLOGY, MPI_Cartdim_get, (WORLD, &number), "comm ");
}

/* A new object is made after each is freed, and may take its place. */
static void stale_handles(void) {
    MPI_Comm stale_comm = comm = GET(MPI_Comm, MPI_Comm_dup, WORLD);
    MPI_Comm_free(&comm);
    MPI_Comm_dup(WORLD, &comm);
    REFUSED(MPI_ERR_COMM, MPI_Comm_size, (stale_comm, &number), "comm is ");
    MPI_Comm_free(&comm);

    MPI_Datatype stale_type = type = committed(GET(MPI_Datatype, MPI_Type_contiguous, 1, MPI_INT));
    MPI_Type_free(&type);
    type = committed(GET(MPI_Datatype, MPI_Type_contiguous, 1, MPI_INT));
    REFUSED(MPI_ERR_TYPE, MPI_Send, (data, 1, stale_type, 0, 0, WORLD), "datatype is ");
    MPI_Type_free(&type);

    MPI_Request stale_request = GET(MPI_Request, MPI_Irecv, result, 1, MPI_INT, rank, 0, WORLD);
    MPI_Send(data, 1, MPI_INT, rank, 0, WORLD);
    await(stale_request);
    MPI_Irecv(result, 1, MPI_INT, rank, 0, WORLD, &request);
    REFUSED(MPI_ERR_REQUEST, MPI_Test, (&stale_request, &number, MPI_STATUS_IGNORE), "request is ");
    MPI_Send(data, 1, MPI_INT, rank, 0, WORLD);
    await(request);
}

static void unsuitable_objects(void) {
    MPI_Type_contiguous(2, MPI_INT, &type);
    REFUSED(MPI_ERR_TYPE, MPI_Send, (data, 1, type, 0, 0, WORLD), "datatype ");
    REFUSED(MPI_ERR_TYPE, MPI_Bcast, (data, 1, type, 0, WORLD), "datatype ");
    MPI_Type_free(&type);
    REFUSED(MPI_ERR_OP, MPI_Allreduce, (data, result, 1, MPI_FLOAT, MPI_BAND, WORLD), "op is ");
    REFUSED(MPI_ERR_OP, MPI_Reduce, (data, result, 1, MPI_INT, MPI_MAXLOC, 0, WORLD), "op is ");
    REFUSED(MPI_ERR_OP, MPI_Reduce_local, (data, result, 1, MPI_C_FLOAT_COMPLEX, MPI_MAX), "op is ");
    REFUSED(MPI_ERR_BUFFER, MPI_Bsend, (data, 1, MPI_INT, right, 0, WORLD), "%s", "");
}

static void null_pointers(void) {
    REFUSED(MPI_ERR_BUFFER, MPI_Send, (NULL, 1, MPI_INT, 0, 0, WORLD), "buf is ");
    REFUSED(MPI_ERR_BUFFER, MPI_Allreduce, (data, NULL, 1, MPI_INT, MPI_SUM, WORLD), "recvbuf is ");
    REFUSED(MPI_ERR_ARG, MPI_Comm_rank, (WORLD, NULL), "rank is ");
    REFUSED(MPI_ERR_ARG, MPI_Isend, (data, 1, MPI_INT, 0, 0, WORLD, NULL), "request is ");
    REFUSED(MPI_ERR_ARG, MPI_Comm_dup, (WORLD, NULL), "newcomm is ");
    REFUSED(MPI_ERR_ARG, MPI_Type_indexed, (1, NULL, data, MPI_INT, &type), "array_of_blocklengths is ");
}

static void aliased_buffers(void) {
    int all[size], ones[size], places[size], bytes[size], *own = &all[rank];
    MPI_Datatype types[size];
    for (int i = 0; i < size; i++) ones[i] = 1, places[i] = i, bytes[i] = i * sizeof(int), types[i] = MPI_INT;
#define ALIASED(call, arguments, name) \
    REFUSED(MPI_ERR_BUFFER, call, arguments, \
            "sendbuf and recvbuf name the same memory: pass MPI_IN_PLACE as " name)
    ALIASED(MPI_Gather, (own, 1, MPI_INT, all, 1, MPI_INT, rank, WORLD), "sendbuf");
    ALIASED(MPI_Scatterv, (all, ones, places, MPI_INT, own, 1, MPI_INT, rank, WORLD), "recvbuf");
    ALIASED(MPI_Iallgather, (own, 1, MPI_INT, all, 1, MPI_INT, WORLD, &request), "sendbuf");
    ALIASED(MPI_Alltoall, (all, 1, MPI_INT, all, 1, MPI_INT, WORLD), "sendbuf");
    ALIASED(MPI_Alltoallv, (all, ones, places, MPI_INT, all, ones, places, MPI_INT, WORLD), "sendbuf");
    ALIASED(MPI_Alltoallw, (all, ones, bytes, types, all, ones, bytes, types, WORLD), "sendbuf");
    ALIASED(MPI_Allreduce, (all, all, 1, MPI_INT, MPI_SUM, WORLD), "sendbuf");
    ALIASED(MPI_Exscan, (all, all, 1, MPI_INT, MPI_SUM, WORLD), "sendbuf");
    ALIASED(MPI_Reduce_scatter, (all, all, ones, MPI_INT, MPI_SUM, WORLD), "sendbuf");
    ALIASED(MPI_Reduce_scatter_block, (all, all, 1, MPI_INT, MPI_SUM, WORLD), "sendbuf");
    CHECK_EQ(MPI_Alltoall(all, 0, MPI_INT, all, 0, MPI_INT, WORLD), MPI_SUCCESS);
}

static void failed_constructors_give_null(void) {
    MPI_Comm made[] = {WORLD, WORLD, WORLD};
    REFUSED(MPI_ERR_ARG, MPI_Cart_create, (WORLD, 1, INTS(size + 1), INTS(false), false, &made[0]),
            "dims is ");
    REFUSED(MPI_ERR_ARG, MPI_Graph_create, (WORLD, -1, data, data, false, &made[1]), "nnodes is -1");
    REFUSED(MPI_ERR_ARG, MPI_Comm_split, (WORLD, -9, 0, &made[2]), "color is -9");
    EACH(it, made) CHECK(*it == MPI_COMM_NULL);
}

static void truncated_receives(void) {
    static const int lengths[] = {2, 3 * KIB, 300 * KIB};
    static int out[300 * KIB], in[300 * KIB];
    EACH(length, lengths) {
        int room = *length / 2;
        in[room] = -1;
        MPI_Request send = GET(MPI_Request, MPI_Isend, out, *length, MPI_INT, right, 1, WORLD);
        MPI_Status statuses[2];
        REFUSED(MPI_ERR_TRUNCATE, MPI_Recv, (in, room, MPI_INT, left, 1, WORLD, statuses), "%s", "");
        CHECK(statuses[0].MPI_SOURCE == left && statuses[0].MPI_TAG == 1);
        await(send);

        MPI_Request pair[] = {GET(MPI_Request, MPI_Irecv, result, 1, MPI_INT, left, 2, WORLD),
                              GET(MPI_Request, MPI_Irecv, in, room, MPI_INT, left, 3, WORLD)};
        MPI_Barrier(WORLD);
        MPI_Ssend(&rank, 1, MPI_INT, right, 2, WORLD);
        MPI_Barrier(WORLD);
        MPI_Send(out, *length, MPI_INT, right, 3, WORLD);
        statuses[0].MPI_ERROR = statuses[1].MPI_ERROR = -1;
        REFUSED(MPI_ERR_IN_STATUS, MPI_Waitall, (2, pair, statuses), "%s", "");
        CHECK_EQ(statuses[0].MPI_ERROR, MPI_SUCCESS);
        CHECK_EQ(class_of(statuses[1].MPI_ERROR), MPI_ERR_TRUNCATE);
        CHECK(result[0] == left && in[room] == -1);
    }
}

static void call_that_is_not_built(void) {
#ifdef MPICH
    REFUSED(MPI_ERR_UNSUPPORTED_OPERATION, MPIX_Comm_revoke, (WORLD), "%s", "");
#endif
}

int main(void) {
    start();
    MPI_Errhandler handlers[] = {MPI_ERRORS_RETURN,
                                 GET(MPI_Errhandler, MPI_Comm_create_errhandler, count_error)};
    EACH(handler, handlers) {
        counting = *handler != MPI_ERRORS_RETURN;
        MPI_Comm_set_errhandler(WORLD, *handler);
        MPI_Comm_set_errhandler(MPI_COMM_SELF, *handler);
        RUN(numbers_out_of_range);
        RUN(null_and_mistaken_handles);
        RUN(stale_handles);
        RUN(unsuitable_objects);
        RUN(null_pointers);
        RUN(aliased_buffers);
        RUN(failed_constructors_give_null);
        RUN(truncated_receives);
        RUN(call_that_is_not_built);
    }
    return finish();
}
