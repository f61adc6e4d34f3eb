/* MPI-IO rows, over a file that stays in the page cache. */
#include "../harness/harness.h"

#include <unistd.h>

enum { INTERLEAVED_BYTES = 4 << 20 };

struct kind {
    enum { INDEPENDENT, COLLECTIVE } company;
    /* One block of the row's size for each rank, or INTERLEAVED_BYTES for each in such blocks. */
    enum { CONTIGUOUS, INTERLEAVED } layout;
};

static char name[PAGE];
static MPI_File file;
/* What this rank moves, where in its view, and the value that it last wrote. */
static int bytes;
static MPI_Offset offset;
static uint64_t written;

static void create(struct work *work) {
    if (rank == 0) close(create_file(name));
    MPI_Bcast(name, sizeof name, MPI_CHAR, 0, MPI_COMM_WORLD);
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
}

static void remove_name(struct work *work) {
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) unlink(name);
}

static void open_and_close(struct work *work, uint64_t turn) {
    MPI_File_open(MPI_COMM_WORLD, name, MPI_MODE_RDWR, MPI_INFO_NULL, &file);
    MPI_File_close(&file);
}

static void prepare(struct work *work) {
    const struct kind *kind = work->row->detail;
    create(work);
    MPI_File_open(MPI_COMM_WORLD, name, MPI_MODE_RDWR, MPI_INFO_NULL, &file);
    bytes = work->size;
    offset = (MPI_Offset)work->size * rank;
    if (kind->layout == INTERLEAVED) {
        if (work->size == 0 || INTERLEAVED_BYTES % work->size) fail("the size must divide %d", INTERLEAVED_BYTES);
        MPI_Type_vector(INTERLEAVED_BYTES / work->size, work->size, work->size * ranks, MPI_BYTE, &work->type);
        MPI_Type_commit(&work->type);
        MPI_File_set_view(file, offset, MPI_BYTE, work->type, "native", MPI_INFO_NULL);
        bytes = INTERLEAVED_BYTES;
        offset = 0;
    }
    work->out = allocate_buffer(bytes, 1);
    work->in = allocate_buffer(bytes, 1);
    write_lines(work->out, bytes, written = mark(1, rank));
    MPI_File_write_at_all(file, offset, work->out, bytes, MPI_BYTE, MPI_STATUS_IGNORE);
    remove_name(work);
}

static void write_step(struct work *work, uint64_t turn) {
    int all = ((const struct kind *)work->row->detail)->company == COLLECTIVE;
    write_lines(work->out, bytes, written = mark(turn, rank));
    if (work->row->form == BLOCKING) {
        (all ? MPI_File_write_at_all : MPI_File_write_at)(file, offset, work->out, bytes, MPI_BYTE, MPI_STATUS_IGNORE);
    } else {
        MPI_Request request;
        (all ? MPI_File_iwrite_at_all : MPI_File_iwrite_at)(file, offset, work->out, bytes, MPI_BYTE, &request);
        complete(work, &request);
    }
}

static void read_step(struct work *work, uint64_t turn) {
    int all = ((const struct kind *)work->row->detail)->company == COLLECTIVE;
    /* What the last step read must not pass for this one's. */
    if (bytes) work->in[0]++;
    if (work->row->form == BLOCKING) {
        (all ? MPI_File_read_at_all : MPI_File_read_at)(file, offset, work->in, bytes, MPI_BYTE, MPI_STATUS_IGNORE);
    } else {
        MPI_Request request;
        (all ? MPI_File_iread_at_all : MPI_File_iread_at)(file, offset, work->in, bytes, MPI_BYTE, &request);
        complete(work, &request);
    }
    check_lines(work->in, bytes, written);
}

/* Reading back takes as long as writing, so only the last step is checked, outside the time. */
static void check_and_close(struct work *work) {
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_File_read_at_all(file, offset, work->in, bytes, MPI_BYTE, MPI_STATUS_IGNORE);
    check_lines(work->in, bytes, written);
    MPI_File_close(&file);
}

#define FIELDS(size, step, ...) \
    size, ANY_RANKS, prepare, step, .finish = check_and_close, .detail = &(const struct kind){__VA_ARGS__}
#define FORMS(name, ...) {name, FIELDS(__VA_ARGS__)}, {"i" name, FIELDS(__VA_ARGS__), .form = NONBLOCKING}
#define DIRECTION(name, step)                                         \
    FORMS(name "-at", "BYTES", step, INDEPENDENT, CONTIGUOUS),        \
        FORMS(name "-at-all", "BYTES", step, COLLECTIVE, CONTIGUOUS), \
        FORMS(name, "BYTES_A_BLOCK", step, INDEPENDENT, INTERLEAVED), \
        FORMS(name "-all", "BYTES_A_BLOCK", step, COLLECTIVE, INTERLEAVED)

const struct row file_rows[] = {
    DIRECTION("write", write_step),
    DIRECTION("read", read_step),
    {"file-open", NULL, ANY_RANKS, create, open_and_close, .finish = remove_name},
    {0},
};
