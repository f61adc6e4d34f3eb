/* What every test program shares. A program lists its tests in main, and the first check that fails ends it.
 */
#ifndef CHECK_H
#define CHECK_H

#include <mpi.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD
#define KIB 1024
#define MIB (1024 * KIB)
#define LENGTH(array) ((int)(sizeof(array) / sizeof *(array)))
#define EACH(item, array) for (__typeof__(&*(array)) item = (array); item < (array) + LENGTH(array); item++)
#define INTS(...) ((int[]){__VA_ARGS__})

#define CHECK(condition) check_equal(__FILE__, __LINE__, #condition, !!(condition), true)
#define CHECK_EQ(actual, expected) check_equal(__FILE__, __LINE__, #actual, (actual), (expected))
#define CHECK_INTS(actual, expected, count) \
    check_ints(__FILE__, __LINE__, #actual, (actual), (expected), (count))
#define CHECK_FILLED(bytes, length, seed) CHECK_EQ(filled_length(bytes, length, seed), length)

/* The value that an MPI call stores in its last argument. */
#define GET(type, call, ...) \
    ({ \
        type got_; \
        call(__VA_ARGS__, &got_); \
        got_; \
    })

/* The barrier keeps one test's messages from another's wildcards. */
#define RUN(test) (describe("%s", #test), test(), MPI_Barrier(WORLD))

/* This process in MPI_COMM_WORLD, and its neighbours on a ring. */
static int rank, size, left, right;
static __thread char description[200];

/* Names the case under way, for the report of a failure. */
__attribute__((format(printf, 1, 2))) static inline void describe(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(description, sizeof description, format, arguments);
    va_end(arguments);
}

static inline void check_equal(const char *file, int line, const char *what, long long actual,
                               long long expected) {
    if (actual == expected) return;
    fprintf(stderr, "%s:%d: rank %d of %d: %s: %s is %lld, not %lld\n", file, line, rank, size, description,
            what, actual, expected);
    exit(1);
}

static inline void check_ints(const char *file, int line, const char *what, const int *actual,
                              const int *expected, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (actual[i] == expected[i]) continue;
        char element[200];
        snprintf(element, sizeof element, "%s[%zu]", what, i);
        check_equal(file, line, element, actual[i], expected[i]);
    }
}

static inline void locate(void) {
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    left = (rank + size - 1) % size;
    right = (rank + 1) % size;
}

static inline void start(void) {
    MPI_Init(NULL, NULL);
    locate();
}

static inline int finish(void) {
    MPI_Finalize();
    printf("rank %d passed\n", rank);
    return 0;
}

static inline void *zeroed(size_t count, size_t each) {
    void *memory = calloc(count + 1, each);
    CHECK(memory);
    return memory;
}

/* Test data with no period, so that a misplaced piece shows. */
static inline uint32_t noise(uint32_t seed, size_t index) {
    uint32_t mixed = ((uint32_t)index + seed * 0x632be5abu + 1) * 0x9e3779b1u;
    return (mixed ^ mixed >> 15) * 0x85ebca6bu;
}

static inline void fill(void *bytes, size_t length, int seed) {
    for (size_t i = 0; i < length; i++) ((uint8_t *)bytes)[i] = noise(seed, i) >> 24;
}

static inline void *filled(size_t length, int seed) {
    void *bytes = zeroed(length, 1);
    fill(bytes, length, seed);
    return bytes;
}

/* How many of the leading bytes are as `fill` leaves them. */
static inline size_t filled_length(const void *bytes, size_t length, int seed) {
    size_t i = 0;
    while (i < length && ((const uint8_t *)bytes)[i] == noise(seed, i) >> 24) i++;
    return i;
}

static inline int class_of(int code) { return GET(int, MPI_Error_class, code); }

static inline MPI_Datatype committed(MPI_Datatype type) {
    MPI_Type_commit(&type);
    return type;
}

static inline void await(MPI_Request request) { MPI_Wait(&request, MPI_STATUS_IGNORE); }

#define CHECK_STATUS(status, source, tag, type, count) \
    (CHECK_EQ((status).MPI_SOURCE, source), CHECK_EQ((status).MPI_TAG, tag), \
     CHECK_EQ(GET(int, MPI_Get_count, &(status), type), count))

/* Runs a collective in its blocking form, or in its nonblocking form to the end. */
#define COLLECTIVE(nonblocking, blocking_call, nonblocking_call, ...) \
    ((nonblocking) ? await(GET(MPI_Request, nonblocking_call, __VA_ARGS__)) \
                   : (void)blocking_call(__VA_ARGS__))

/* Enough calls on one communicator for it to move from messages to shared slots, and to reuse them. */
enum { ROUNDS = 48 };

#endif
