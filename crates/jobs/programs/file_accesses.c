/* Reads and writes at every kind of position, in every form. The argument is the hints. */
#include "files.h"

enum { BLOCK = 3, COUNT = 2000 * BLOCK };
enum form { ALONE, LATER, TOGETHER, TOGETHER_LATER, SPLIT, FORMS };

static const char *hints = "";

/* Each int of a dealt file holds its own index. */
static int dealt(int index) { return (index / BLOCK * size + rank) * BLOCK + index % BLOCK; }

#define ACCESS(verb, at, form, status, file, buffer, ...) \
    do { \
        MPI_Request request = MPI_REQUEST_NULL; \
        if (form == ALONE) MPI_File_##verb##at(file, __VA_ARGS__, status); \
        if (form == LATER) MPI_File_i##verb##at(file, __VA_ARGS__, &request); \
        if (form == TOGETHER) MPI_File_##verb##at##_all(file, __VA_ARGS__, status); \
        if (form == TOGETHER_LATER) MPI_File_i##verb##at##_all(file, __VA_ARGS__, &request); \
        if (form == SPLIT) MPI_File_##verb##at##_all_begin(file, __VA_ARGS__); \
        if (form == SPLIT) MPI_File_##verb##at##_all_end(file, buffer, status); \
        if (request != MPI_REQUEST_NULL) MPI_Wait(&request, status); \
    } while (0)

static void check_whole(MPI_File file, int count) {
    MPI_File_sync(file);
    plain_view(file, MPI_INT, "native");
    int *all = zeroed(count, sizeof(int));
    MPI_Status status;
    MPI_File_read(file, all, count + 1, MPI_INT, &status);
    CHECK_EQ(count_of(status, MPI_INT), count);
    CHECK_EQ(GET(MPI_Offset, MPI_File_get_position, file), count);
    for (int i = 0; i < count; i++) CHECK_EQ(all[i], i);
    free(all);
}

/* The first half goes by the pointer from plain memory, and the second by offset from every other int. */
static void every_form(void) {
    enum { HALF = COUNT / 2 };
    static int plain[HALF], sparse[HALF + 1][2];
    MPI_Datatype spaced = committed(GET(MPI_Datatype, MPI_Type_create_resized, MPI_INT, 0, sizeof *sparse));
    for (enum form form = 0; form < FORMS; form++) {
        describe("form %d", form);
        MPI_File file = scratch(hints);
        MPI_Status status;
        deal(file, BLOCK);
        for (int i = 0; i < HALF; i++) plain[i] = dealt(i), sparse[i][0] = dealt(HALF + i), sparse[i][1] = -1;
        ACCESS(write, _at, form, &status, file, sparse, HALF, sparse, HALF, spaced);
        ACCESS(write, , form, &status, file, plain, plain, HALF, MPI_INT);
        CHECK_EQ(count_of(status, MPI_INT), HALF);
        CHECK_EQ(GET(MPI_Offset, MPI_File_get_position, file), HALF);
        check_whole(file, COUNT * size);

        deal(file, BLOCK);
        memset(sparse, 0, sizeof sparse);
        ACCESS(read, _at, form, &status, file, plain, HALF, plain, HALF, MPI_INT);
        MPI_File_seek(file, -HALF, MPI_SEEK_END);
        ACCESS(read, , form, &status, file, sparse, sparse, HALF + 1, spaced);
        CHECK_EQ(count_of(status, spaced), HALF);
        for (int i = 0; i < HALF; i++)
            CHECK(plain[i] == dealt(HALF + i) && sparse[i][0] == plain[i] && !sparse[i][1]);
        CHECK_EQ(sparse[HALF][0], 0);
        CHECK_EQ(GET(MPI_Offset, MPI_File_get_byte_offset, file, 7), sizeof(int) * dealt(7));
        MPI_File_close(&file);
    }
    MPI_Type_free(&spaced);
}

/* They advance in any call that waits, and a blocking one takes its turn after them. */
static void many_outstanding(void) {
    enum { PARTS = 8, PART = COUNT / PARTS };
    static int values[COUNT];
    for (int i = 0; i < COUNT; i++) values[i] = dealt(i);
    MPI_File file = scratch(hints);
    deal(file, BLOCK);
    MPI_Request requests[PARTS - 1];
    if (rank > 0) MPI_Recv(NULL, 0, MPI_INT, left, 0, WORLD, MPI_STATUS_IGNORE);
    for (int i = 0; i < PARTS - 1; i++)
        MPI_File_iwrite_all(file, values + i * PART, PART, MPI_INT, &requests[i]);
    if (right > 0) MPI_Send(NULL, 0, MPI_INT, right, 0, WORLD);
    if (rank == 0) MPI_Wait(&requests[PARTS - 2], MPI_STATUS_IGNORE);
    MPI_Barrier(WORLD);
    MPI_File_write_all(file, values + (PARTS - 1) * PART, PART, MPI_INT, MPI_STATUS_IGNORE);
    MPI_Waitall(PARTS - 1, requests, MPI_STATUSES_IGNORE);
    check_whole(file, COUNT * size);
    MPI_File_close(&file);
}

static void shared_pointer(void) {
    enum { TURNS = 50 };
    MPI_File file = scratch(hints);
    plain_view(file, MPI_INT, "native");
    for (int turn = 0; turn < TURNS; turn++) {
        int value = turn * size + rank;
        if (turn % 2) MPI_File_write_shared(file, &value, 1, MPI_INT, MPI_STATUS_IGNORE);
        else await(GET(MPI_Request, MPI_File_iwrite_shared, file, &value, 1, MPI_INT));
    }
    MPI_File_sync(file);
    CHECK_EQ(GET(MPI_Offset, MPI_File_get_position_shared, file), TURNS * size);
    MPI_File_seek_shared(file, -TURNS * size, MPI_SEEK_CUR);
    int *seen = zeroed(TURNS * size, sizeof(int)), value;
    for (MPI_Status status;
         MPI_File_read_shared(file, &value, 1, MPI_INT, &status), count_of(status, MPI_INT);)
        seen[value]++;
    MPI_Allreduce(MPI_IN_PLACE, seen, TURNS * size, MPI_INT, MPI_SUM, WORLD);
    for (int i = 0; i < TURNS * size; i++) CHECK_EQ(seen[i], 1);
    free(seen);
    MPI_File_close(&file);
}

/* Rank r has r ints, so rank 0 has none. */
static void in_order(void) {
    int first = rank * (rank - 1) / 2, total = size * (size - 1) / 2, *values = zeroed(rank, sizeof(int));
    MPI_File file = scratch(hints);
    for (int i = 0; i < rank; i++) values[i] = first + i;
    MPI_File_write_ordered(file, values, rank, MPI_INT, MPI_STATUS_IGNORE);
    for (int i = 0; i < rank; i++) values[i] += total;
    MPI_File_write_ordered_begin(file, values, rank, MPI_INT);
    MPI_File_write_ordered_end(file, values, MPI_STATUS_IGNORE);
    check_whole(file, 2 * total);
    MPI_File_read_ordered(file, values, rank, MPI_INT, MPI_STATUS_IGNORE);
    for (int i = 0; i < rank; i++) CHECK_EQ(values[i], first + i);
    free(values);
    MPI_File_close(&file);
}

/* All ranks write the same scattered ints, and each read finds one rank's. */
static void atomic_mode(void) {
    enum { PIECES = 200 };
    MPI_File file = scratch(hints);
    MPI_Datatype spaced = committed(GET(MPI_Datatype, MPI_Type_create_resized, MPI_INT, 0, 40));
    MPI_File_set_view(file, 0, MPI_INT, spaced, "native", MPI_INFO_NULL);
    MPI_File_set_atomicity(file, true);
    for (int turn = 0, values[PIECES]; turn < 30; turn++) {
        EACH(value, values) *value = turn * size + rank;
        (turn % 8 ? MPI_File_write_at : MPI_File_write_at_all)(file, 0, values, PIECES, MPI_INT,
                                                               MPI_STATUS_IGNORE);
        MPI_File_read_at(file, 0, values, PIECES, MPI_INT, MPI_STATUS_IGNORE);
        EACH(value, values) CHECK_EQ(*value, values[0]);
    }
    MPI_Type_free(&spaced);
    MPI_File_close(&file);
}

static void sizes_and_appending(void) {
    const MPI_Offset far = 5ll << 30;
    MPI_File file = open_with("ufs:log", MPI_MODE_WRONLY | MPI_MODE_CREATE, hints);
    MPI_File_preallocate(file, 100);
    MPI_File_preallocate(file, 10);
    CHECK_EQ(GET(MPI_Offset, MPI_File_get_size, file), 100);
    MPI_File_set_size(file, far);
    MPI_File_close(&file);

    file = open_with("nfs:log", MPI_MODE_RDWR | MPI_MODE_APPEND | MPI_MODE_DELETE_ON_CLOSE, hints);
    CHECK_EQ(GET(MPI_Offset, MPI_File_get_position, file), far);
    CHECK_EQ(MPI_File_write_ordered_c(file, &rank, 1, MPI_INT, MPI_STATUS_IGNORE), MPI_SUCCESS);
    MPI_File_sync(file);
    CHECK_EQ(GET(MPI_Offset, MPI_File_get_size, file), far + sizeof(int) * size);
    int found = -1;
    MPI_File_read_at_c(file, far + sizeof(int) * left, &found, 1, MPI_INT, MPI_STATUS_IGNORE);
    CHECK_EQ(found, left);
    MPI_File_close(&file);
    CHECK_EQ(class_of(MPI_File_delete("lustre:log", MPI_INFO_NULL)), MPI_ERR_NO_SUCH_FILE);
}

int main(int argc, char **argv) {
    start();
    static char words[200];
    for (int i = 1; i < argc; i++) hints = strcat(strcat(words, " "), argv[i]);
    RUN(every_form);
    RUN(many_outstanding);
    RUN(shared_pointer);
    RUN(in_order);
    RUN(atomic_mode);
    RUN(sizes_and_appending);
    return finish();
}
