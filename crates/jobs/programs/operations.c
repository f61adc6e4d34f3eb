/* Every built-in operation on every type that the standard allows it. */
#include <complex.h>

#include "check.h"

/* Odd, and longer than a vector register of bytes. */
enum { COUNT = 131 };

enum family { C_INTEGER = 1, INTEGER = 2, REAL = 4, COMPLEX = 8, LOGICAL = 16, BYTE = 32 };

/* clang-format off */
#define TYPES(X) \
    X(SIGNED_CHAR, signed char, C_INTEGER) X(UNSIGNED_CHAR, unsigned char, C_INTEGER) \
    X(SHORT, short, C_INTEGER) X(UNSIGNED_SHORT, unsigned short, C_INTEGER) \
    X(INT, int, C_INTEGER) X(UNSIGNED, unsigned, C_INTEGER) \
    X(LONG, long, C_INTEGER) X(UNSIGNED_LONG, unsigned long, C_INTEGER) \
    X(LONG_LONG, long long, C_INTEGER) X(UNSIGNED_LONG_LONG, unsigned long long, C_INTEGER) \
    X(INT8_T, int8_t, C_INTEGER) X(UINT8_T, uint8_t, C_INTEGER) \
    X(INT16_T, int16_t, C_INTEGER) X(UINT16_T, uint16_t, C_INTEGER) \
    X(INT32_T, int32_t, C_INTEGER) X(UINT32_T, uint32_t, C_INTEGER) \
    X(INT64_T, int64_t, C_INTEGER) X(UINT64_T, uint64_t, C_INTEGER) \
    X(AINT, MPI_Aint, INTEGER) X(OFFSET, MPI_Offset, INTEGER) X(COUNT, MPI_Count, INTEGER) \
    X(INTEGER, int, INTEGER) X(INTEGER1, int8_t, INTEGER) X(INTEGER2, int16_t, INTEGER) \
    X(INTEGER4, int32_t, INTEGER) X(INTEGER8, int64_t, INTEGER) \
    X(FLOAT, float, REAL) X(DOUBLE, double, REAL) X(LONG_DOUBLE, long double, REAL) \
    X(REAL, float, REAL) X(DOUBLE_PRECISION, double, REAL) X(REAL4, float, REAL) X(REAL8, double, REAL) \
    X(C_FLOAT_COMPLEX, float complex, COMPLEX) X(CXX_FLOAT_COMPLEX, float complex, COMPLEX) \
    X(C_DOUBLE_COMPLEX, double complex, COMPLEX) X(CXX_DOUBLE_COMPLEX, double complex, COMPLEX) \
    X(C_LONG_DOUBLE_COMPLEX, long double complex, COMPLEX) \
    X(CXX_LONG_DOUBLE_COMPLEX, long double complex, COMPLEX) \
    X(COMPLEX, float complex, COMPLEX) X(DOUBLE_COMPLEX, double complex, COMPLEX) \
    X(COMPLEX8, float complex, COMPLEX) X(COMPLEX16, double complex, COMPLEX) \
    X(C_BOOL, bool, LOGICAL) X(CXX_BOOL, bool, LOGICAL) X(LOGICAL, int, LOGICAL) X(BYTE, uint8_t, BYTE)
/* clang-format on */

/* Holds a value of any type exactly. The tests use small whole numbers. */
typedef long double complex number;

#define ACCESSORS(name, c_type, family) \
    static number load_##name(const void *items, int i) { return ((const c_type *)items)[i]; } \
    static void store_##name(void *items, int i, number value) { \
        ((c_type *)items)[i] = family == COMPLEX ? (c_type)value : (c_type)(long long)value; \
    }
TYPES(ACCESSORS)

#define ROW(name, c_type, family) \
    {"MPI_" #name, MPI_##name, sizeof(c_type), family, load_##name, store_##name},
static const struct type {
    const char *name;
    MPI_Datatype handle;
    int size;
    enum family family;
    number (*load)(const void *, int);
    void (*store)(void *, int, number);
} types[] = {TYPES(ROW)};

enum { ORDERED = C_INTEGER | INTEGER | REAL, BITS = C_INTEGER | INTEGER | BYTE, TRUTH = C_INTEGER | LOGICAL };

static const struct operation {
    const char *name;
    MPI_Op handle;
    int families;
} operations[] = {
    {"MPI_MAX", MPI_MAX, ORDERED},
    {"MPI_MIN", MPI_MIN, ORDERED},
    {"MPI_SUM", MPI_SUM, ORDERED | COMPLEX},
    {"MPI_PROD", MPI_PROD, ORDERED | COMPLEX},
    {"MPI_LAND", MPI_LAND, TRUTH},
    {"MPI_LOR", MPI_LOR, TRUTH},
    {"MPI_LXOR", MPI_LXOR, TRUTH},
    {"MPI_BAND", MPI_BAND, BITS},
    {"MPI_BOR", MPI_BOR, BITS},
    {"MPI_BXOR", MPI_BXOR, BITS},
};

/* What a value becomes in a type: -1 is the largest unsigned number. */
static number held(const struct type *type, number value) {
    number item;
    type->store(&item, 0, value);
    return type->load(&item, 0);
}

static number apply(MPI_Op op, const struct type *type, number a, number b) {
    if (op == MPI_SUM) return a + b;
    if (op == MPI_PROD) return a * b;
    if (op == MPI_MAX) return creall(held(type, a)) > creall(held(type, b)) ? a : b;
    if (op == MPI_MIN) return creall(held(type, a)) < creall(held(type, b)) ? a : b;
    long long x = a, y = b;
    if (op == MPI_LAND) return x && y;
    if (op == MPI_LOR) return x || y;
    if (op == MPI_LXOR) return !x != !y;
    return op == MPI_BAND ? x & y : op == MPI_BOR ? x | y : x ^ y;
}

/* Ranks past the fourth keep to -1, 0 and 1, so that no product overflows. */
static number contribution(const struct type *type, int owner, int i) {
    int dice = noise(owner, i) >> 8, reach = owner < 4 ? 3 : 1, real = dice % (2 * reach + 1) - reach;
    if (type->family == LOGICAL) return dice / 7 % 2;
    return type->family == COMPLEX && owner < 4 ? real + (dice / 7 % 3 - 1) * I : real;
}

static void check_result(const struct type *type, MPI_Op op, const void *items, int count, int ranks) {
    for (int i = 0; i < count; i++) {
        number expected = contribution(type, 0, i);
        for (int owner = 1; owner < ranks; owner++)
            expected = apply(op, type, expected, contribution(type, owner, i));
        CHECK(type->load(items, i) == held(type, expected));
    }
}

static void contribute(const struct type *type, void *items, int owner) {
    for (int i = 0; i < COUNT; i++) type->store(items, i, contribution(type, owner, i));
}

static void arithmetic_and_logic(void) {
    void *in = zeroed(COUNT, sizeof(number)), *out = zeroed(COUNT, sizeof(number));
    EACH(type, types)
        EACH(op, operations) {
            if (!(op->families & type->family)) continue;
            describe("%s on %s", op->name, type->name);
            CHECK_EQ(GET(int, MPI_Type_size, type->handle), type->size);
            contribute(type, in, 0);
            contribute(type, out, 1);
            MPI_Reduce_local(in, out, COUNT, type->handle, op->handle);
            check_result(type, op->handle, out, COUNT, 2);

            contribute(type, in, rank);
            for (int count = 1; count <= COUNT; count += COUNT - 1) {
                MPI_Allreduce(in, out, count, type->handle, op->handle, WORLD);
                check_result(type, op->handle, out, count, size);
            }
        }
    free(in);
    free(out);
}

/* Values repeat, so that ties must go to the lowest index, which the highest rank holds. */
static int pair_value(int owner, int i) { return (int)(noise(owner, i) >> 8) % 3 - 1; }

static int winner(int sign, int i) {
    int best = 0;
    for (int owner = 1; owner < size; owner++)
        if (sign * pair_value(owner, i) >= sign * pair_value(best, i)) best = owner;
    return best;
}

#define CHECK_PAIRS(handle, value_type, index_type) \
    for (int sign = -1; sign <= 1; sign += 2) { \
        describe("%s on %s", sign < 0 ? "MPI_MINLOC" : "MPI_MAXLOC", #handle); \
        struct { \
            value_type value; \
            index_type index; \
        } pairs[COUNT]; \
        for (int i = 0; i < COUNT; i++) pairs[i].value = pair_value(rank, i), pairs[i].index = size - rank; \
        MPI_Allreduce(MPI_IN_PLACE, pairs, COUNT, handle, sign < 0 ? MPI_MINLOC : MPI_MAXLOC, WORLD); \
        for (int i = 0; i < COUNT; i++) { \
            CHECK_EQ(pairs[i].value, pair_value(winner(sign, i), i)); \
            CHECK_EQ(pairs[i].index, size - winner(sign, i)); \
        } \
    }

static void extremes_with_their_places(void) {
    CHECK_PAIRS(MPI_SHORT_INT, short, int);
    CHECK_PAIRS(MPI_2INT, int, int);
    CHECK_PAIRS(MPI_LONG_INT, long, int);
    CHECK_PAIRS(MPI_FLOAT_INT, float, int);
    CHECK_PAIRS(MPI_DOUBLE_INT, double, int);
    CHECK_PAIRS(MPI_LONG_DOUBLE_INT, long double, int);
    CHECK_PAIRS(MPI_2INTEGER, int, int);
    CHECK_PAIRS(MPI_2REAL, float, float);
    CHECK_PAIRS(MPI_2DOUBLE_PRECISION, double, double);
}

static void long_double_keeps_its_precision(void) {
    long double sum = rank == 0 ? 1 + 0x1p-60L : 0;
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_LONG_DOUBLE, MPI_SUM, WORLD);
    CHECK(sum == 1 + 0x1p-60L);
}

int main(void) {
    start();
    RUN(arithmetic_and_logic);
    RUN(extremes_with_their_places);
    RUN(long_double_keeps_its_precision);
    return finish();
}
