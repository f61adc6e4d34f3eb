/* MPI-IO rows. */
#include "rows.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { BYTES_A_RANK = 4 << 20 };

static MPI_File file = MPI_FILE_NULL;

/* The ranks take turns in the file, a block of the row's size each. It has no name once they have it open. */
static void prepare_interleaved(struct work *work) {
    if (work->size == 0 || BYTES_A_RANK % work->size) fail("the size must divide %d", BYTES_A_RANK);
    char name[PAGE];
    if (rank == 0) {
        snprintf(name, sizeof name, "%s/candor-bench-XXXXXX", getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp");
        int descriptor = mkstemp(name);
        if (descriptor < 0 || close(descriptor)) fail("cannot create %s", name);
    }
    MPI_Bcast(name, sizeof name, MPI_CHAR, 0, MPI_COMM_WORLD);
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    MPI_File_open(MPI_COMM_WORLD, name, MPI_MODE_RDWR, MPI_INFO_NULL, &file);
    MPI_Type_vector(BYTES_A_RANK / work->size, work->size, work->size * ranks, MPI_BYTE, &work->type);
    MPI_Type_commit(&work->type);
    MPI_File_set_view(file, (MPI_Offset)work->size * rank, MPI_BYTE, work->type, "native", MPI_INFO_NULL);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) unlink(name);
    work->out = allocate(BYTES_A_RANK);
    work->in = allocate(BYTES_A_RANK);
}

static uint64_t last_turn;

static void write_all(struct work *work, uint64_t turn) {
    write_lines(work->out, BYTES_A_RANK, mark(last_turn = turn, rank));
    MPI_File_write_at_all(file, 0, work->out, BYTES_A_RANK, MPI_BYTE, MPI_STATUS_IGNORE);
}

/* Reading back takes as long as writing, so only the last step is checked, outside the time. */
static void check_and_close(struct work *work) {
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_File_read_at(file, 0, work->in, BYTES_A_RANK, MPI_BYTE, MPI_STATUS_IGNORE);
    check_lines(work->in, BYTES_A_RANK, mark(last_turn, rank));
    MPI_File_close(&file);
}

const struct row file_rows[] = {
    {"write-all", "BYTES_A_BLOCK", ANY_RANKS, prepare_interleaved, write_all, .finish = check_and_close},
    {0},
};
