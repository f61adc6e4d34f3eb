/* Datatypes as objects: decoding them, their lifetime, and how a user's operation sees them. */
#include "check.h"

#define TYPE(constructor, ...) GET(MPI_Datatype, MPI_Type_##constructor, __VA_ARGS__)
#define COUNTS(...) ((MPI_Count[]){__VA_ARGS__})

static void large_counts_have_their_own_array(void) {
    MPI_Datatype type =
        TYPE(create_subarray_c, 2, COUNTS(8, 9), COUNTS(4, 5), COUNTS(1, 2), MPI_ORDER_C, MPI_INT);
    MPI_Count lengths[4], counts[6];
    int integers[2];
    CHECK_EQ(GET(int, MPI_Type_get_envelope_c, type, lengths, lengths + 1, lengths + 2, lengths + 3),
             MPI_COMBINER_SUBARRAY);
    CHECK(memcmp(lengths, COUNTS(2, 0, 6, 1), sizeof lengths) == 0);
    CHECK(TYPE(get_contents_c, type, 2, 0, 6, 1, integers, NULL, counts) == MPI_INT);
    CHECK_INTS(integers, INTS(2, MPI_ORDER_C), 2);
    CHECK(memcmp(counts, COUNTS(8, 9, 4, 5, 1, 2), sizeof counts) == 0);
    CHECK_EQ(class_of(MPI_Type_get_envelope(type, INTS(0), INTS(0), INTS(0), INTS(0))), MPI_ERR_TYPE);
    MPI_Type_free(&type);
}

static void deep_type_outlives_its_components(void) {
    MPI_Datatype type = TYPE(dup, MPI_INT);
    for (int depth = 0; depth < 100000; depth++) {
        MPI_Datatype inner = type, fields[] = {inner, MPI_CHAR};
        type = TYPE(create_struct, 2, INTS(1, 1), (MPI_Aint[]){0, 8 + 2 * depth}, fields);
        MPI_Type_free(&inner);
    }
    MPI_Datatype fields[2];
    MPI_Type_get_contents(type, 3, 2, 2, (int[3]){0}, (MPI_Aint[2]){0}, fields);
    MPI_Type_free(&type);
    CHECK_EQ(GET(int, MPI_Type_size, fields[0]), 4 + 99999);
    CHECK(fields[1] == MPI_CHAR);
    CHECK_EQ(MPI_Type_free(fields), MPI_SUCCESS);
}

static void types_found_by_their_properties_are_predefined(void) {
    MPI_Datatype real = TYPE(create_f90_real, 10, MPI_UNDEFINED), pair = TYPE(contiguous, 2, real);
    CHECK(TYPE(create_f90_real, 10, MPI_UNDEFINED) == real);
    CHECK(TYPE(get_contents, pair, 1, 0, 1, INTS(0), NULL) == real);
    CHECK_EQ(class_of(MPI_Type_free(&real)), MPI_ERR_TYPE);
    double sums[] = {1, 2};
    MPI_Allreduce(MPI_IN_PLACE, sums, 1, committed(pair), MPI_SUM, WORLD);
    CHECK(sums[0] == size && sums[1] == 2 * size);
    CHECK(TYPE(get_value_index, MPI_DOUBLE, MPI_INT) == MPI_DOUBLE_INT);
    CHECK(TYPE(get_value_index, MPI_BYTE, MPI_FLOAT) == MPI_DATATYPE_NULL);
}

static void packing_stays_inside_its_buffer(void) {
    int packed[2] = {0}, position = 4;
    CHECK_EQ(class_of(MPI_Pack(INTS(1, 2), 2, MPI_INT, packed, 8, &position, WORLD)), MPI_ERR_ARG);
    CHECK_EQ(class_of(MPI_Unpack(packed, 8, &position, INTS(1, 2), 2, MPI_INT, WORLD)), MPI_ERR_TRUNCATE);
    CHECK(position == 4 && packed[1] == 0);
}

/* An element is the one int that lies `SHIFT` ints from its base. */
enum { SHIFT = 3 };
static MPI_Datatype reduced;

static void add(void *from, void *into, MPI_Count *count, MPI_Datatype *type) {
    MPI_Aint lb, extent;
    CHECK(*type == reduced);
    CHECK_EQ(MPI_Type_get_extent(*type, &lb, &extent), MPI_SUCCESS);
    for (MPI_Count i = 0; i < *count; i++) {
        MPI_Count place = SHIFT + i * extent / 4;
        ((int *)into)[place] += ((int *)from)[place];
    }
}

static void operation_sees_the_layout_of_a_freed_type(void) {
    enum { COUNT = 20000, REACH = 100 * COUNT + SHIFT };
    MPI_Op op = GET(MPI_Op, MPI_Op_create_c, add, true);
    MPI_Datatype shifted = TYPE(create_indexed_block, 1, 1, INTS(SHIFT), MPI_INT);
    static const int steps[] = {1, 2, -1, 100, -100};
    EACH(step, steps) {
        describe("elements %d ints apart", *step);
        int *memory = zeroed(2 * REACH, sizeof(int)), *base = memory + REACH;
        for (int i = 0; i < COUNT; i++) base[SHIFT + i * *step] = i + rank;
        MPI_Datatype type = reduced = committed(TYPE(create_resized, shifted, 0, 4 * *step));
        MPI_Request request = GET(MPI_Request, MPI_Iallreduce, MPI_IN_PLACE, base, COUNT, type, op, WORLD);
        MPI_Type_free(&type);
        await(request);
        for (int i = 0; i < COUNT; i++) CHECK_EQ(base[SHIFT + i * *step], size * i + size * (size - 1) / 2);
        free(memory);
    }
}

int main(void) {
    start();
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    RUN(large_counts_have_their_own_array);
    RUN(deep_type_outlives_its_components);
    RUN(types_found_by_their_properties_are_predefined);
    RUN(packing_stays_inside_its_buffer);
    RUN(operation_sees_the_layout_of_a_freed_type);
    return finish();
}
