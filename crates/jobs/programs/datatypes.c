/* Each constructor's type against its type map written out: bounds, contents, packing and messages. */
#include "check.h"

#define BYTES(...) ((MPI_Aint[]){__VA_ARGS__})
#define TYPE(constructor, ...) GET(MPI_Datatype, MPI_Type_##constructor, __VA_ARGS__)
#define LIST(...) \
    { \
        LENGTH(INTS(__VA_ARGS__)), { __VA_ARGS__ } \
    }

struct list {
    int length, items[16];
};

/* A type made of ints. Its bounds and its map count ints, not bytes. */
struct example {
    const char *name;
    MPI_Datatype type;
    int lower, extent;
    struct list map;
    int combiner;
    struct list integers, addresses;
};

/* Room on each side of a buffer, for negative displacements and to catch overruns. */
enum { MARGIN = 32, UNTOUCHED = -1 };

static void check_bounds(const struct example *it) {
    int first = it->map.items[0], last = first;
    for (int i = 0; i < it->map.length; i++) {
        if (it->map.items[i] < first) first = it->map.items[i];
        if (it->map.items[i] > last) last = it->map.items[i];
    }
    MPI_Aint lower;
    CHECK_EQ(GET(int, MPI_Type_size, it->type), 4 * it->map.length);
    CHECK_EQ(GET(MPI_Aint, MPI_Type_get_extent, it->type, &lower), 4 * it->extent);
    CHECK_EQ(lower, 4 * it->lower);
    CHECK_EQ(GET(MPI_Aint, MPI_Type_get_true_extent, it->type, &lower), 4 * (last + 1 - first));
    CHECK_EQ(lower, 4 * first);
}

static int combiner_of(MPI_Datatype type) {
    int integers, addresses, types;
    return GET(int, MPI_Type_get_envelope, type, &integers, &addresses, &types);
}

static void check_contents(const struct example *it) {
    int integer_count, address_count, type_count, integers[16];
    MPI_Aint addresses[16];
    MPI_Datatype types[16];
    CHECK_EQ(GET(int, MPI_Type_get_envelope, it->type, &integer_count, &address_count, &type_count),
             it->combiner);
    CHECK_EQ(integer_count, it->integers.length);
    CHECK_EQ(address_count, it->addresses.length);
    CHECK_EQ(type_count, it->combiner == MPI_COMBINER_STRUCT ? it->integers.items[0] : 1);

    MPI_Type_get_contents(it->type, integer_count, address_count, type_count, integers, addresses, types);
    CHECK_INTS(integers, it->integers.items, integer_count);
    for (int i = 0; i < address_count; i++) CHECK_EQ(addresses[i], it->addresses.items[i]);
    for (int i = 0; i < type_count; i++)
        if (combiner_of(types[i]) == MPI_COMBINER_NAMED) CHECK(types[i] == MPI_INT);
        else MPI_Type_free(&types[i]);
}

/* The reference: `count` items of a rank's data, where the type puts them. */
static int *spread(const struct example *it, int count, int owner) {
    int length = count * it->extent + 2 * MARGIN, *ints = memset(zeroed(length, 4), UNTOUCHED, 4 * length);
    for (int item = 0, next = 0; owner != MPI_PROC_NULL && item < count; item++)
        for (int i = 0; i < it->map.length; i++)
            ints[MARGIN + item * it->extent + it->map.items[i]] = noise(owner, next++);
    return ints;
}

static const struct example plain = {"int", MPI_INT, 0, 1, {1, {0}}};

enum route { PACK, MESSAGE, UNEXPECTED_MESSAGE, PACKED_MESSAGE };

static void move(enum route route, const struct example *from, const struct example *to, int ints) {
    describe("%d ints from %s to %s by route %d", ints, from->name, to->name, route);
    int sent = ints / from->map.length, received = ints / to->map.length, position = 0;
    int *out = spread(from, sent, rank), *in = spread(to, received, MPI_PROC_NULL);
    int *expected = spread(to, received, route == PACK ? rank : left);
    int room = GET(int, MPI_Pack_size, sent, from->type, WORLD);
    char *packed = zeroed(room, 1);

    if (route == PACK || route == PACKED_MESSAGE)
        MPI_Pack(out + MARGIN, sent, from->type, packed, room, &position, WORLD);
    if (route == PACK) {
        int unpacked = 0;
        MPI_Unpack(packed, position, &unpacked, in + MARGIN, received, to->type, WORLD);
        CHECK_EQ(unpacked, position);
    } else {
        MPI_Request send, receive;
        if (route == MESSAGE) MPI_Irecv(in + MARGIN, received, to->type, left, 0, WORLD, &receive);
        if (route == PACKED_MESSAGE) MPI_Isend(packed, position, MPI_PACKED, right, 0, WORLD, &send);
        else MPI_Isend(out + MARGIN, sent, from->type, right, 0, WORLD, &send);
        if (route != MESSAGE) {
            MPI_Probe(left, 0, WORLD, MPI_STATUS_IGNORE);
            MPI_Irecv(in + MARGIN, received, to->type, left, 0, WORLD, &receive);
        }
        MPI_Status status = GET(MPI_Status, MPI_Wait, &receive);
        CHECK_STATUS(status, left, 0, to->type, received);
        CHECK_EQ(GET(int, MPI_Get_elements, &status, to->type), ints);
        await(send);
    }
    CHECK_INTS(in, expected, received * to->extent + 2 * MARGIN);
    free(out), free(in), free(expected), free(packed);
}

static void every_constructor(void) {
    enum { BLOCK = MPI_DISTRIBUTE_BLOCK, CYCLIC = MPI_DISTRIBUTE_CYCLIC, DEFAULT = MPI_DISTRIBUTE_DFLT_DARG };
    MPI_Datatype pair = TYPE(vector, 2, 1, 2, MPI_INT);
    /* clang-format off */
    struct example examples[] = {
        {"contiguous", TYPE(contiguous, 3, MPI_INT),
         0, 3, LIST(0, 1, 2), MPI_COMBINER_CONTIGUOUS, LIST(3)},
        {"vector", TYPE(vector, 3, 2, 4, MPI_INT),
         0, 10, LIST(0, 1, 4, 5, 8, 9), MPI_COMBINER_VECTOR, LIST(3, 2, 4)},
        {"backward vector", TYPE(vector, 3, 1, -2, MPI_INT),
         -4, 5, LIST(0, -2, -4), MPI_COMBINER_VECTOR, LIST(3, 1, -2)},
        {"nested hvector", TYPE(create_hvector, 2, 2, 28, pair),
         0, 13, LIST(0, 2, 3, 5, 7, 9, 10, 12), MPI_COMBINER_HVECTOR, LIST(2, 2), LIST(28)},
        {"indexed", TYPE(indexed, 3, INTS(2, 0, 1), INTS(4, 9, 1), MPI_INT),
         1, 5, LIST(4, 5, 1), MPI_COMBINER_INDEXED, LIST(3, 2, 0, 1, 4, 9, 1)},
        {"hindexed", TYPE(create_hindexed, 2, INTS(1, 3), BYTES(-8, 4), MPI_INT),
         -2, 6, LIST(-2, 1, 2, 3), MPI_COMBINER_HINDEXED, LIST(2, 1, 3), LIST(-8, 4)},
        {"indexed block", TYPE(create_indexed_block, 2, 2, INTS(2, 0), MPI_INT),
         0, 4, LIST(2, 3, 0, 1), MPI_COMBINER_INDEXED_BLOCK, LIST(2, 2, 2, 0)},
        {"hindexed block", TYPE(create_hindexed_block, 2, 1, BYTES(12, 16), MPI_INT),
         3, 2, LIST(3, 4), MPI_COMBINER_HINDEXED_BLOCK, LIST(2, 1), LIST(12, 16)},
        {"struct", TYPE(create_struct, 2, INTS(1, 2), BYTES(16, 0), ((MPI_Datatype[]){pair, MPI_INT})),
         0, 7, LIST(4, 6, 0, 1), MPI_COMBINER_STRUCT, LIST(2, 1, 2), LIST(16, 0)},
        {"C subarray", TYPE(create_subarray, 2, INTS(3, 4), INTS(2, 2), INTS(1, 1), MPI_ORDER_C, MPI_INT),
         0, 12, LIST(5, 6, 9, 10), MPI_COMBINER_SUBARRAY, LIST(2, 3, 4, 2, 2, 1, 1, MPI_ORDER_C)},
        {"Fortran subarray",
         TYPE(create_subarray, 2, INTS(3, 4), INTS(2, 2), INTS(1, 1), MPI_ORDER_FORTRAN, MPI_INT),
         0, 12, LIST(4, 5, 7, 8), MPI_COMBINER_SUBARRAY, LIST(2, 3, 4, 2, 2, 1, 1, MPI_ORDER_FORTRAN)},
        {"darray", TYPE(create_darray, 4, 2, 2, INTS(4, 5), INTS(BLOCK, CYCLIC),
                        INTS(DEFAULT, 2), INTS(2, 2), MPI_ORDER_C, MPI_INT),
         0, 20, LIST(10, 11, 14, 15, 16, 19), MPI_COMBINER_DARRAY,
         LIST(4, 2, 2, 4, 5, BLOCK, CYCLIC, DEFAULT, 2, 2, 2, MPI_ORDER_C)},
        {"widened", TYPE(create_resized, pair, -4, 20),
         -1, 5, LIST(0, 2), MPI_COMBINER_RESIZED, {0}, LIST(-4, 20)},
        {"interleaved", TYPE(create_resized, TYPE(vector, 2, 1, 3, MPI_INT), 0, 8),
         0, 2, LIST(0, 3), MPI_COMBINER_RESIZED, {0}, LIST(0, 8)},
        {"dup", TYPE(dup, pair),
         0, 3, LIST(0, 2), MPI_COMBINER_DUP},
    };
    /* clang-format on */
    MPI_Type_free(&pair);

    /* Whole numbers of items of every example. */
    static const int amounts[] = {0, 24, 24 * 100, 24 * 4000};
    EACH(it, examples) MPI_Type_commit(&it->type);
    EACH(it, examples) {
        describe("%s", it->name);
        check_bounds(it);
        check_contents(it);
        const struct example *other = &examples[(it - examples + 4) % LENGTH(examples)];
        for (enum route route = PACK; route <= PACKED_MESSAGE; route++) {
            move(route, it, &plain, it->map.length);
            EACH(ints, amounts) {
                move(route, it, &plain, *ints);
                move(route, &plain, it, *ints);
                move(route, it, other, *ints);
            }
        }
    }
    move(MESSAGE, &examples[1], &examples[3], 24 * 40000);
    EACH(it, examples) {
        MPI_Type_free(&it->type);
        CHECK(it->type == MPI_DATATYPE_NULL);
    }
}

struct record {
    char letter;
    double weight;
    short sides[3];
};

static MPI_Datatype record_at(MPI_Aint base) {
    MPI_Aint *offsets = BYTES(base, MPI_Aint_add(base, offsetof(struct record, weight)),
                              MPI_Aint_add(base, offsetof(struct record, sides)));
    return committed(
        TYPE(create_struct, 3, INTS(1, 1, 3), offsets, ((MPI_Datatype[]){MPI_CHAR, MPI_DOUBLE, MPI_SHORT})));
}

static void struct_is_padded_and_may_be_absolute(void) {
    struct record out[2] = {{'a', 0.5, {1, 2, 3}}, {'b', rank, {4, 5, 6}}}, in[2] = {0};
    MPI_Datatype relative = record_at(0), absolute = record_at(GET(MPI_Aint, MPI_Get_address, out));
    MPI_Aint lower;
    CHECK_EQ(GET(MPI_Aint, MPI_Type_get_extent, relative, &lower), sizeof(struct record));
    CHECK_EQ(GET(int, MPI_Type_size, relative), 15);
    MPI_Status status =
        GET(MPI_Status, MPI_Sendrecv, MPI_BOTTOM, 2, absolute, right, 0, in, 2, relative, left, 0, WORLD);
    CHECK_EQ(GET(int, MPI_Get_elements, &status, relative), 10);
    CHECK(in[0].letter == 'a' && in[0].weight == 0.5 && in[1].weight == left && in[1].sides[2] == 6);
    MPI_Type_free(&relative);
    MPI_Type_free(&absolute);
}

static void short_message_fills_part_of_an_item(void) {
    MPI_Datatype triple = committed(TYPE(vector, 3, 1, 2, MPI_INT));
    int in[10] = {0};
    MPI_Status status =
        GET(MPI_Status, MPI_Sendrecv, INTS(1, 2, 3, 4), 4, MPI_INT, right, 0, in, 2, triple, left, 0, WORLD);
    CHECK_INTS(in, INTS(1, 0, 2, 0, 3, 4, 0, 0, 0, 0), 10);
    CHECK_EQ(GET(int, MPI_Get_count, &status, triple), MPI_UNDEFINED);
    CHECK_EQ(GET(int, MPI_Get_elements, &status, triple), 4);

    MPI_Status_set_elements(&status, triple, 6);
    CHECK_EQ(GET(int, MPI_Get_count, &status, triple), 2);
    MPI_Type_free(&triple);
}

static void empty_type_moves_nothing(void) {
    MPI_Datatype empty = committed(TYPE(contiguous, 0, MPI_INT));
    MPI_Status status =
        GET(MPI_Status, MPI_Sendrecv, NULL, 5, empty, right, 0, NULL, 5, empty, left, 0, WORLD);
    CHECK_STATUS(status, left, 0, empty, 0);
    MPI_Type_free(&empty);
}

static void packing_continues_from_its_position(void) {
    char packed[64], letter;
    int end = 0, position = 0, numbers[2];
    MPI_Pack("x", 1, MPI_CHAR, packed, sizeof packed, &end, WORLD);
    MPI_Pack(INTS(7, 8), 2, MPI_INT, packed, sizeof packed, &end, WORLD);
    MPI_Unpack(packed, end, &position, &letter, 1, MPI_CHAR, WORLD);
    MPI_Unpack(packed, end, &position, numbers, 2, MPI_INT, WORLD);
    CHECK(letter == 'x' && numbers[0] == 7 && numbers[1] == 8 && position == end);
}

static void external_packing_is_big_endian(void) {
    char packed[8];
    MPI_Aint position = 0;
    CHECK_EQ(GET(MPI_Aint, MPI_Pack_external_size, "external32", 2, MPI_INT), 8);
    MPI_Pack_external("external32", INTS(0x01020304, -2), 2, MPI_INT, packed, 8, &position);
    CHECK(memcmp(packed, "\1\2\3\4\xff\xff\xff\xfe", 8) == 0);
    int numbers[2];
    position = 0;
    MPI_Unpack_external("external32", packed, 8, &position, numbers, 2, MPI_INT);
    CHECK_INTS(numbers, INTS(0x01020304, -2), 2);
}

static void types_have_names(void) {
    char name[MPI_MAX_OBJECT_NAME];
    MPI_Datatype type = TYPE(dup, MPI_DOUBLE);
    CHECK_EQ(GET(int, MPI_Type_get_name, MPI_DOUBLE, name), 10);
    CHECK(strcmp(name, "MPI_DOUBLE") == 0);
    MPI_Type_get_name(MPI_C_FLOAT_COMPLEX, name, INTS(0));
    CHECK(strcmp(name, "MPI_C_COMPLEX") == 0);
    MPI_Type_set_name(type, "length");
    CHECK_EQ(GET(int, MPI_Type_get_name, type, name), 6);
    CHECK(strcmp(name, "length") == 0);
    MPI_Type_free(&type);
    CHECK_EQ(GET(int, MPI_Type_size, TYPE(match_size, MPI_TYPECLASS_REAL, 8)), 8);
}

int main(void) {
    start();
    RUN(every_constructor);
    RUN(struct_is_padded_and_may_be_absolute);
    RUN(short_message_fills_part_of_an_item);
    RUN(empty_type_moves_nothing);
    RUN(packing_continues_from_its_position);
    RUN(external_packing_is_big_endian);
    RUN(types_have_names);
    return finish();
}
