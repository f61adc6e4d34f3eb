// An exception thrown by an error handler reaches the caller, and MPI works afterwards.
#include "check.h"

struct Failure {
    int code;
};

static void raise_failure(MPI_Comm *, int *code, ...) { throw Failure{*code}; }

template <typename Call> static int class_thrown_by(Call call) {
    try {
        call();
    } catch (Failure failure) {
        return class_of(failure.code);
    }
    return MPI_SUCCESS;
}

static void exceptions_pass_through_mpi() {
    MPI_Comm_set_errhandler(WORLD, GET(MPI_Errhandler, MPI_Comm_create_errhandler, raise_failure));
    for (int round = 0; round < 3; round++) {
        int out[2] = {1, 1}, in;
        CHECK_EQ(class_thrown_by([&] { MPI_Send(out, -1, MPI_INT, 0, 0, WORLD); }), MPI_ERR_COUNT);
        CHECK_EQ(class_thrown_by([&] { MPI_Bcast(out, 1, MPI_INT, size, WORLD); }), MPI_ERR_ROOT);
        CHECK_EQ(class_thrown_by([&] { MPI_Comm_call_errhandler(WORLD, MPI_ERR_OTHER); }), MPI_ERR_OTHER);

        MPI_Request request = GET(MPI_Request, MPI_Irecv, &in, 1, MPI_INT, left, 0, WORLD);
        MPI_Send(out, 2, MPI_INT, right, 0, WORLD);
        CHECK_EQ(class_thrown_by([&] { await(request); }), MPI_ERR_TRUNCATE);

        MPI_Allreduce(out, &in, 1, MPI_INT, MPI_SUM, WORLD);
        CHECK_EQ(in, size);
    }
}

int main() {
    start();
    RUN(exceptions_pass_through_mpi);
    return finish();
}
