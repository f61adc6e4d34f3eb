/* Arithmetic on long double and binary128, which Rust lacks. Values cross as plain bits. */
#include <float.h>
#include <stdbool.h>
#include <string.h>

typedef struct {
    unsigned char bytes[16];
} bits;

typedef long double long_double;
#if LDBL_MANT_DIG == 113
typedef long double quad;
#define LONG_DOUBLE_BYTES 16
#else
typedef __float128 quad;
#define LONG_DOUBLE_BYTES 10
#endif

/* Padding is stored as zeros, so that equal results have equal bits. */
#define ARITHMETIC(type, used_bytes)                                                      \
    static type load_##type(bits from) {                                                  \
        type value;                                                                       \
        memcpy(&value, &from, sizeof value);                                              \
        return value;                                                                     \
    }                                                                                     \
    static bits store_##type(type value) {                                                \
        bits to = {{0}};                                                                  \
        memcpy(&to, &value, used_bytes);                                                  \
        return to;                                                                        \
    }                                                                                     \
    bits candor_##type##_add(bits a, bits b) { return store_##type(load_##type(a) + load_##type(b)); } \
    bits candor_##type##_sub(bits a, bits b) { return store_##type(load_##type(a) - load_##type(b)); } \
    bits candor_##type##_mul(bits a, bits b) { return store_##type(load_##type(a) * load_##type(b)); } \
    bool candor_##type##_less(bits a, bits b) { return load_##type(a) < load_##type(b); } \
    bool candor_##type##_equal(bits a, bits b) { return load_##type(a) == load_##type(b); }

ARITHMETIC(long_double, LONG_DOUBLE_BYTES)
ARITHMETIC(quad, 16)

bits candor_long_double_to_quad(bits value) { return store_quad((quad)load_long_double(value)); }
bits candor_quad_to_long_double(bits value) { return store_long_double((long_double)load_quad(value)); }
