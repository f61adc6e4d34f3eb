/* The same work with no MPI: what the hardware allows. */
#include "../harness/harness.h"

#include <stdatomic.h>
#include <string.h>

enum { SLOTS = 4, SMALLEST_PIECE = 4096, LARGEST_PIECE = 32768, PIECES = 4 };

/* A page of its own keeps the prefetcher from fetching one flag along with another. */
struct flag {
    _Alignas(PAGE) _Atomic uint64_t value;
};

/* One for each rank, which sends through it. */
static struct lane {
    struct flag turn, emptied;
    struct slot {
        _Alignas(LINE) _Atomic uint64_t filled;
        _Alignas(PAGE) char data[LARGEST_PIECE];
    } slots[SLOTS];
} *lanes;

static void raise_to(_Atomic uint64_t *flag, uint64_t value) {
    atomic_store_explicit(flag, value, memory_order_release);
}

/* A reader that asks again at once takes the line back before its writer has finished with it. */
static void relax(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#else
    __asm__ volatile("isb");
#endif
}

static uint64_t await(_Atomic uint64_t *flag, uint64_t value) {
    uint64_t seen;
    while ((seen = atomic_load_explicit(flag, memory_order_acquire)) < value) relax();
    return seen;
}

static void prepare_lanes(struct work *work) {
    if (!lanes) lanes = share(2 * sizeof *lanes);
}

static void prepare_pingpong(struct work *work) {
    prepare_lanes(work);
    prepare_round_trip(work);
}

static void flag_pingpong(struct work *work, uint64_t turn) {
    if (rank == 0) raise_to(&lanes[0].turn.value, turn);
    await(&lanes[!rank].turn.value, turn);
    if (rank == 1) raise_to(&lanes[1].turn.value, turn);
}

static void flag_exchange(struct work *work, uint64_t turn) {
    raise_to(&lanes[rank].turn.value, turn);
    await(&lanes[!rank].turn.value, turn);
}

/* Small enough that the two copies overlap, and large enough that the flags cost little. */
static size_t next_piece(size_t bytes, size_t done) {
    size_t piece = bytes / PIECES / LINE * LINE;
    if (piece < SMALLEST_PIECE) piece = SMALLEST_PIECE;
    if (piece > LARGEST_PIECE) piece = LARGEST_PIECE;
    return piece < bytes - done ? piece : bytes - done;
}

static void copy_out(struct lane *lane, const char *buffer, size_t bytes) {
    static uint64_t sent, emptied;
    for (size_t done = 0, piece; done < bytes; done += piece) {
        struct slot *slot = &lane->slots[sent++ % SLOTS];
        if (sent > emptied + SLOTS) emptied = await(&lane->emptied.value, sent - SLOTS);
        piece = next_piece(bytes, done);
        memcpy(slot->data, buffer + done, piece);
        raise_to(&slot->filled, sent);
    }
}

static void copy_in(struct lane *lane, char *buffer, size_t bytes) {
    static uint64_t received;
    for (size_t done = 0, piece; done < bytes; done += piece) {
        struct slot *slot = &lane->slots[received++ % SLOTS];
        await(&slot->filled, received);
        piece = next_piece(bytes, done);
        memcpy(buffer + done, slot->data, piece);
        if (received % (SLOTS / 2) == 0) raise_to(&lane->emptied.value, received);
    }
}

static void copy_pingpong(struct work *work, uint64_t turn) {
    for (int sender = 0; sender < 2; sender++) {
        if (sender == rank) {
            write_lines(work->out, work->size, mark(turn, sender));
            copy_out(&lanes[sender], work->out, work->size);
        } else {
            copy_in(&lanes[sender], work->in, work->size);
            check_lines(work->in, work->size, mark(turn, sender));
        }
    }
}

const struct row floor_rows[] = {
    {"floor-pingpong", NULL, TWO_RANKS, prepare_pingpong, flag_pingpong},
    {"floor-round-trip", NULL, TWO_RANKS, prepare_lanes, flag_pingpong},
    {"floor-exchange", NULL, TWO_RANKS, prepare_lanes, flag_exchange},
    {"floor-copy", "BYTES", TWO_RANKS, prepare_pingpong, copy_pingpong},
    {0},
};
