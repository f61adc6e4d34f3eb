/* Floors of two ranks that trade single words, or where one rank works on the other's memory. */
#include "floors.h"

#include <unistd.h>

enum { WORDS = 256, LARGEST_WINDOW = 1 << 20 };

static struct {
    struct flag turns[2];
    /* Each message of a stream has a line. */
    struct {
        _Alignas(LINE) _Atomic uint64_t number;
        uint64_t payload;
    } words[WORDS];
    _Alignas(PAGE) char window[LARGEST_WINDOW];
} *shared;

static void prepare(struct work *work) {
    if (!shared) shared = share(sizeof *shared);
}

static void prepare_pingpong(struct work *work) {
    prepare(work);
    work->operations = 2;
}

static void pingpong(struct work *work, uint64_t turn) {
    if (rank == 0) raise_to(&shared->turns[0].value, turn);
    await(&shared->turns[!rank].value, turn);
    if (rank == 1) raise_to(&shared->turns[1].value, turn);
}

static void exchange(struct work *work, uint64_t turn) {
    raise_to(&shared->turns[rank].value, turn);
    await(&shared->turns[!rank].value, turn);
}

static void prepare_words(struct work *work) {
    prepare(work);
    work->size = sizeof(uint64_t);
    prepare_stream(work);
}

static void stream_words(struct work *work, uint64_t turn) {
    static uint64_t number;
    for (int message = 0; message < work->operations; message++) {
        typeof(shared->words[0]) *word = &shared->words[++number % WORDS];
        char *buffer = (rank == 0 ? work->out : work->in) + message * work->stride;
        if (rank == 0) {
            write_lines(buffer, sizeof word->payload, mark(turn, message));
            memcpy(&word->payload, buffer, sizeof word->payload);
            raise_to(&word->number, number);
        } else {
            await(&word->number, number);
            memcpy(buffer, &word->payload, sizeof word->payload);
            check_lines(buffer, sizeof word->payload, mark(turn, message));
        }
    }
    if (rank == 1) raise_to(&shared->turns[1].value, turn);
    else await(&shared->turns[1].value, turn);
}

/* A flush must order the put before later loads too. */
static void put(struct work *work, uint64_t turn) {
    if (rank != 0) return;
    raise_to((_Atomic uint64_t *)shared->window, turn);
    atomic_thread_fence(memory_order_seq_cst);
}

static void fetch_add(struct work *work, uint64_t turn) {
    if (rank == 0) atomic_fetch_add((_Atomic uint64_t *)shared->window, 1);
}

static void prepare_accumulate(struct work *work) {
    if (work->size % LINE || work->size > LARGEST_WINDOW)
        fail("the size must be whole lines, up to %d", LARGEST_WINDOW);
    prepare(work);
    prepare_buffers(work);
    if (rank == 0) memset(shared->window, 0, work->size);
}

static void accumulate(struct work *work, uint64_t turn) {
    if (rank == 0) add_lines(shared->window, shared->window, work->out, work->size);
}

static int file;

/* Each rank has a file of its own, so that neither waits for the other's lock. */
static void prepare_file(struct work *work) {
    char name[PAGE];
    file = create_file(name);
    unlink(name);
    prepare_buffers(work);
}

static void write_file(struct work *work, uint64_t turn) {
    write_lines(work->out, work->size, mark(turn, rank));
    if (must(pwrite(file, work->out, work->size, 0), "pwrite") != work->size) fail("a write was cut short");
}

static void close_file(struct work *work) { close(file); }

const struct row flag_floors[] = {
    {"floor-pingpong", NULL, TWO_RANKS, prepare_pingpong, pingpong},
    {"floor-round-trip", NULL, TWO_RANKS, prepare, pingpong},
    {"floor-exchange", NULL, TWO_RANKS, prepare, exchange},
    {"floor-words", NULL, TWO_RANKS, prepare_words, stream_words},
    {"floor-put", NULL, TWO_RANKS, prepare, put},
    {"floor-fetch-add", NULL, TWO_RANKS, prepare, fetch_add},
    {"floor-accumulate", "BYTES", TWO_RANKS, prepare_accumulate, accumulate},
    {"floor-write", "BYTES", ANY_RANKS, prepare_file, write_file, .finish = close_file},
    {0},
};
