/* Rank 1 calls a collective differently from the others: `disagreement MISTAKE BARRIERS`. */
#include "check.h"

static int in[MIB], out[MIB];

#define MISTAKE(name) if (strcmp(mistake, name) == 0)

static void err(const char *mistake, bool odd) {
    MISTAKE("call") odd ? MPI_Bcast(in, 1, MPI_INT, 0, WORLD) : MPI_Barrier(WORLD);
    MISTAKE("dup") odd ? (void)GET(MPI_Comm, MPI_Comm_dup, WORLD) : (void)MPI_Barrier(WORLD);
    MISTAKE("operation") MPI_Allreduce(in, out, 1, MPI_INT, odd ? MPI_MAX : MPI_SUM, WORLD);
    MISTAKE("root") MPI_Bcast(in, 1, MPI_INT, odd, WORLD);
    MISTAKE("count") MPI_Allreduce(in, out, odd ? 2 : 1, MPI_INT, MPI_SUM, WORLD);
    MISTAKE("long-count") MPI_Allreduce(in, out, odd ? MIB : 1, MPI_INT, MPI_SUM, WORLD);
    MISTAKE("pair") MPI_Gatherv(in, 1 + odd, MPI_INT, out, INTS(1, 1, 1, 1), INTS(0, 1, 2, 3), MPI_INT, 0, WORLD);
    MISTAKE("tested") {
        MPI_Request request = GET(MPI_Request, MPI_Ireduce, in, out, 1, MPI_INT, MPI_SUM, !odd, WORLD);
        if (!odd) await(request);
        MPI_Request last = GET(MPI_Request, MPI_Ibarrier, WORLD);
        for (int done = 0; !done;) MPI_Test(&last, &done, MPI_STATUS_IGNORE);
    }

    MISTAKE("fence") {
        MPI_Win win = GET(MPI_Win, MPI_Win_create, in, 0, 1, MPI_INFO_NULL, WORLD);
        odd ? MPI_Win_fence(0, win) : MPI_Win_free(&win);
    }
    MISTAKE("file") {
        MPI_File file = GET(MPI_File, MPI_File_open, WORLD, "data", MPI_MODE_RDWR | MPI_MODE_CREATE, MPI_INFO_NULL);
        int code = odd ? MPI_File_read_all(file, in, 1, MPI_INT, MPI_STATUS_IGNORE)
                       : MPI_File_write_all(file, out, 1, MPI_INT, MPI_STATUS_IGNORE);
        CHECK_EQ(class_of(code), MPI_ERR_NOT_SAME);
        CHECK_EQ(class_of(MPI_File_close(&file)), MPI_ERR_NOT_SAME);
    }

    MISTAKE("roomy") for (int round = 0; round < 3; round++) {
        in[0] = 7;
        MPI_Scatter(INTS(0, 1, 2, 3), 1, MPI_INT, in, 2, MPI_INT, 0, WORLD);
        CHECK_EQ(in[0], rank);
    }
    MISTAKE("skipped") if (!odd) MPI_Bcast(in, 0, MPI_INT, 0, WORLD);
    MISTAKE("reordered") {
        if (odd) MPI_Barrier(WORLD);
        MPI_Request request = GET(MPI_Request, MPI_Iallreduce, &rank, out, 1, MPI_INT, MPI_MAX, WORLD);
        if (!odd) MPI_Barrier(WORLD);
        await(request);
        CHECK_EQ(out[0], size - 1);
    }
    MISTAKE("same-bytes") {
        MPI_Datatype pair = committed(GET(MPI_Datatype, MPI_Type_vector, 2, 1, 3, MPI_INT));
        odd ? MPI_Bcast(in, 1, pair, 0, WORLD) : MPI_Bcast(in, 2, MPI_INT, 0, WORLD);
    }
    MISTAKE("returned") {
        MPI_Comm comm = GET(MPI_Comm, MPI_Comm_dup, WORLD);
        MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
        CHECK_EQ(class_of(MPI_Allreduce(in, out, 1, MPI_INT, odd ? MPI_MAX : MPI_SUM, comm)), MPI_ERR_OP);
        CHECK_EQ(class_of(MPI_Barrier(comm)), MPI_ERR_OP);
        MPI_Comm_free(&comm);
        MPI_Barrier(WORLD);
    }
}

int main(int argc, char **argv) {
    start();
    CHECK_EQ(argc, 3);
    for (int left = atoi(argv[2]); left > 0; left--) MPI_Barrier(WORLD);
    err(argv[1], rank == 1);
    return finish();
}
