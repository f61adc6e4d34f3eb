/* The errors of files: their classes, who gets them, and that no rank is left waiting. */
#include "files.h"

#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

#define FAILS(call, class) CHECK_EQ(class_of(call), class)

static int opening(const char *name, int amode) {
    MPI_File file;
    int code = MPI_File_open(WORLD, name, amode, MPI_INFO_NULL, &file);
    CHECK(file == MPI_FILE_NULL);
    return code;
}

static void opening_fails_everywhere(void) {
    FAILS(opening("absent", MPI_MODE_RDONLY), MPI_ERR_NO_SUCH_FILE);
    FAILS(opening("daos:new", SCRATCH), MPI_ERR_IO);
    FAILS(opening(".", MPI_MODE_RDONLY), MPI_ERR_BAD_FILE);
    FAILS(opening("new", MPI_MODE_RDONLY | MPI_MODE_CREATE), MPI_ERR_AMODE);
    FAILS(opening("new", MPI_MODE_CREATE), MPI_ERR_AMODE);
    MPI_File file = scratch("");
    FAILS(opening("scratch", SCRATCH), MPI_ERR_FILE_EXISTS);
    if (size > 1) {
        FAILS(opening("scratch", rank ? MPI_MODE_RDWR : MPI_MODE_RDONLY), MPI_ERR_NOT_SAME);
        FAILS(opening(rank ? "elsewhere" : "scratch", MPI_MODE_RDWR | MPI_MODE_CREATE), MPI_ERR_NO_SUCH_FILE);
        FAILS(opening(rank ? "scratch" : NULL, MPI_MODE_RDWR), MPI_ERR_ARG);
    }
    MPI_File_close(&file);
}

static void misuse(void) {
    MPI_File file = open_with("scratch", SCRATCH, ""), reader = open_with("scratch", MPI_MODE_RDONLY, "");
    int value = 0;
    MPI_Request request;
    FAILS(MPI_File_write(reader, &value, 1, MPI_INT, MPI_STATUS_IGNORE), MPI_ERR_READ_ONLY);
    FAILS(MPI_File_iwrite(reader, &value, 1, MPI_INT, &request), MPI_ERR_READ_ONLY);
    FAILS(MPI_File_set_size(reader, 1), MPI_ERR_READ_ONLY);
    FAILS(MPI_File_read_at(file, -1, &value, 1, MPI_INT, MPI_STATUS_IGNORE), MPI_ERR_ARG);
    FAILS(MPI_File_write_at(file, INT64_MAX, &value, 1, MPI_INT, MPI_STATUS_IGNORE), MPI_ERR_ARG);
    FAILS(MPI_File_seek(file, -1, MPI_SEEK_CUR), MPI_ERR_ARG);
    FAILS(MPI_File_read_all_end(file, &value, MPI_STATUS_IGNORE), MPI_ERR_IO);
    FAILS(plain_view(file, MPI_INT, "unknown"), MPI_ERR_UNSUPPORTED_DATAREP);
    FAILS(plain_view(file, MPI_INT, "native"), MPI_SUCCESS);
    FAILS(MPI_File_write(file, &value, 3, MPI_BYTE, MPI_STATUS_IGNORE), MPI_ERR_IO);
    CHECK_EQ(GET(MPI_Offset, MPI_File_get_position, file), 0);
    if (size > 1) FAILS(MPI_File_set_size(file, rank), MPI_ERR_NOT_SAME);
    MPI_File stale = reader;
    MPI_File_close(&reader);
    FAILS(MPI_File_sync(stale), MPI_ERR_FILE);
    MPI_File_close(&file);
}

static void one_rank_with_bad_arguments_holds_up_no_other(void) {
    MPI_File file = open_with("scratch", SCRATCH, "");
    deal(file, 1);
    int count = rank == 0 ? -1 : 2, class = rank == 0 ? MPI_ERR_COUNT : MPI_SUCCESS;
    MPI_Request request;
    FAILS(MPI_File_write_all(file, INTS(1, 2), count, MPI_INT, MPI_STATUS_IGNORE), class);
    FAILS(MPI_File_write_ordered(file, INTS(1, 2), count, MPI_INT, MPI_STATUS_IGNORE), class);
    int values[2];
    FAILS(MPI_File_iread_all(file, values, count, MPI_INT, &request), class);
    await(request);
    MPI_File_close(&file);
}

static int heard;
static MPI_File heard_on;

static void hear(MPI_File *file, int *code, ...) { heard = class_of(*code), heard_on = *file; }

static void a_full_disk(void) {
    MPI_Errhandler handler = GET(MPI_Errhandler, MPI_File_create_errhandler, hear);
    MPI_File_set_errhandler(MPI_FILE_NULL, handler);
    MPI_Errhandler_free(&handler);
    MPI_File file = open_with("/dev/full", MPI_MODE_WRONLY, "cb_nodes=1");
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_RETURN);
    deal(file, 1);
    int values[4] = {0};
    FAILS(MPI_File_write(file, values, 4, MPI_INT, MPI_STATUS_IGNORE), MPI_ERR_NO_SPACE);
    FAILS(MPI_File_write_all(file, values, 4, MPI_INT, MPI_STATUS_IGNORE), MPI_ERR_NO_SPACE);
    for (int together = 0; together < 2; together++) {
        MPI_Request request;
        FAILS((together ? MPI_File_iwrite_all : MPI_File_iwrite)(file, values, 4, MPI_INT, &request),
              MPI_SUCCESS);
        heard = 0;
        FAILS(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_ERR_NO_SPACE);
        CHECK(heard == MPI_ERR_NO_SPACE && heard_on == file);
    }
    MPI_File_close(&file);
}

/* The limit lets the system call store the first half, and return. */
static void a_short_write(void) {
    MPI_File file = open_with("scratch", SCRATCH, "");
    struct rlimit before;
    getrlimit(RLIMIT_FSIZE, &before);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){MIB, before.rlim_max});
    FAILS(MPI_File_write_at(file, MIB - sizeof(int), INTS(1, 2), 2, MPI_INT, MPI_STATUS_IGNORE), MPI_ERR_IO);
    setrlimit(RLIMIT_FSIZE, &before);
    MPI_File_close(&file);
}

static void closing_needs_no_spare_descriptor(void) {
    MPI_File file = open_with("scratch", SCRATCH, "");
    struct rlimit before;
    getrlimit(RLIMIT_NOFILE, &before);
    int lowest_free = dup(STDERR_FILENO);
    close(lowest_free);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){lowest_free, before.rlim_max});
    FAILS(MPI_File_close(&file), MPI_SUCCESS);
    setrlimit(RLIMIT_NOFILE, &before);
}

int main(void) {
    start();
    RUN(opening_fails_everywhere);
    RUN(misuse);
    RUN(one_rank_with_bad_arguments_holds_up_no_other);
    RUN(a_full_disk);
    RUN(a_short_write);
    RUN(closing_needs_no_spare_descriptor);
    return finish();
}
