/* Files in external32, and in a representation of the program's. */
#include "files.h"

#include <arpa/inet.h>

static MPI_Aint extent_in(MPI_File file, MPI_Datatype type) {
    MPI_Aint extent = GET(MPI_Aint, MPI_File_get_type_extent, file, type);
    MPI_Type_free(&type);
    return extent;
}

/* A long has four bytes there. Displacements in elements shrink with it, and those in bytes stay. */
static void extents(void) {
    MPI_File file = scratch("");
    plain_view(file, MPI_BYTE, "external32");
#define EXTENT(constructor, ...) extent_in(file, GET(MPI_Datatype, MPI_Type_##constructor, __VA_ARGS__))
    MPI_Aint at[] = {0, 100};
    CHECK_EQ(EXTENT(dup, MPI_LONG), 4);
    CHECK_EQ(EXTENT(contiguous_c, 3, MPI_LONG), 12);
    CHECK_EQ(EXTENT(vector, 2, 3, 10, MPI_LONG), 52);
    CHECK_EQ(EXTENT(create_hvector_c, 2, 3, 100, MPI_LONG), 112);
    CHECK_EQ(EXTENT(indexed, 2, INTS(1, 2), INTS(0, 9), MPI_LONG), 44);
    CHECK_EQ(EXTENT(create_hindexed, 2, INTS(1, 2), at, MPI_LONG), 108);
    CHECK_EQ(EXTENT(create_indexed_block, 2, 3, INTS(0, 9), MPI_LONG), 48);
    CHECK_EQ(EXTENT(create_hindexed_block, 2, 3, at, MPI_LONG), 112);
    CHECK_EQ(EXTENT(create_struct, 2, INTS(1, 3), at, (MPI_Datatype[]){MPI_LONG, MPI_CHAR}), 103);
    CHECK_EQ(EXTENT(create_resized, MPI_LONG, 0, 24), 24);
    CHECK_EQ(EXTENT(create_subarray, 2, INTS(5, 6), INTS(2, 2), INTS(1, 1), MPI_ORDER_C, MPI_LONG), 120);
    CHECK_EQ(EXTENT(create_darray, 2, 1, 1, INTS(10), INTS(MPI_DISTRIBUTE_CYCLIC), INTS(2), INTS(2),
                    MPI_ORDER_C, MPI_LONG),
             40);
    MPI_File_close(&file);
}

static void external32(void) {
    MPI_File file = scratch("");
    MPI_Datatype column = committed(
        GET(MPI_Datatype, MPI_Type_create_subarray, 1, &size, INTS(1), &rank, MPI_ORDER_C, MPI_LONG));
    MPI_File_set_view(file, 0, MPI_LONG, column, "external32", MPI_INFO_NULL);
    long values[3] = {-rank, -rank - size, -rank - 2 * size}, found[5] = {7, 7, 7, 7, 7};
    MPI_Status status;
    MPI_File_write_all(file, values, 3, MPI_LONG, &status);
    CHECK_EQ(count_of(status, MPI_LONG), 3);
    MPI_File_sync(file);

    /* The file ends within the second pair. */
    MPI_Datatype pair = committed(GET(MPI_Datatype, MPI_Type_contiguous, 2, MPI_LONG));
    MPI_Request request = GET(MPI_Request, MPI_File_iread_at_all, file, 0, found, 2, pair);
    MPI_Wait(&request, &status);
    CHECK_EQ(GET(int, MPI_Get_elements, &status, pair), 3);
    CHECK(!memcmp(found, values, sizeof values) && found[3] == 7);

    plain_view(file, MPI_INT, "native");
    for (int i = 0, stored; i < 3 * size; i++) {
        MPI_File_read(file, &stored, 1, MPI_INT, MPI_STATUS_IGNORE);
        CHECK_EQ((int)ntohl(stored), -i);
    }
    MPI_Type_free(&pair);
    MPI_Type_free(&column);
    MPI_File_close(&file);
}

/* An int is stored as two decimal digits. The callbacks call MPI, and refuse what does not fit. */
static int two_digits(MPI_Datatype type, MPI_Aint *extent, void *state) {
    *extent = type == MPI_INT ? 2 : GET(int, MPI_Type_size, type);
    return MPI_SUCCESS;
}

static int to_digits(void *memory, MPI_Datatype type, int count, void *file, MPI_Offset first, void *state) {
    CHECK(state == &rank && GET(int, MPI_Type_size, type) > 0);
    char *digits = file;
    for (int *value = (int *)memory + first; count--; value++) {
        if (*value > 99) return MPI_ERR_OTHER;
        *digits++ = '0' + *value / 10;
        *digits++ = '0' + *value % 10;
    }
    return MPI_SUCCESS;
}

static int from_digits(void *memory, MPI_Datatype type, int count, void *file, MPI_Offset first,
                       void *state) {
    CHECK(GET(int, MPI_Type_size, type) > 0);
    char (*digits)[2] = file;
    for (int i = 0; i < count; i++)
        ((int *)memory)[first + i] = 10 * (digits[i][0] - '0') + digits[i][1] - '0';
    return MPI_SUCCESS;
}

static void registered(void) {
    CHECK_EQ(MPI_Register_datarep("digits", from_digits, to_digits, two_digits, &rank), MPI_SUCCESS);
    CHECK_EQ(class_of(MPI_Register_datarep_c("digits", NULL, NULL, two_digits, NULL)), MPI_ERR_DUP_DATAREP);
    MPI_File file = open_with("scratch", SCRATCH, "");
    plain_view(file, MPI_INT, "digits");
    MPI_File_write_ordered(file, INTS(rank, 42), 2, MPI_INT, MPI_STATUS_IGNORE);
    CHECK_EQ(class_of(MPI_File_write(file, INTS(100), 1, MPI_INT, MPI_STATUS_IGNORE)), MPI_ERR_CONVERSION);
    MPI_File_sync(file);

    int found[2];
    MPI_Datatype pair = committed(GET(MPI_Datatype, MPI_Type_contiguous, 2, MPI_INT)), etype, filetype;
    MPI_Request request = GET(MPI_Request, MPI_File_iread_at_all, file, 2 * left, found, 1, pair);
    MPI_Type_free(&pair);
    await(request);
    CHECK_INTS(found, INTS(left, 42), 2);

    char text[MPI_MAX_DATAREP_STRING];
    MPI_File_get_view(file, &(MPI_Offset){0}, &etype, &filetype, text);
    CHECK(etype == MPI_INT && !strcmp(text, "digits"));
    plain_view(file, MPI_CHAR, "native");
    MPI_File_read(file, text, 4, MPI_CHAR, MPI_STATUS_IGNORE);
    CHECK(!memcmp(text, "0042", 4));
    MPI_File_close(&file);
}

int main(void) {
    start();
    RUN(extents);
    RUN(external32);
    RUN(registered);
    return finish();
}
