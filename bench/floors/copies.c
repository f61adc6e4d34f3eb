/* Floors of two ranks whose buffers are their own, so that data is copied into a shared ring and out of it. */
#include "../rows/layouts.h"
#include "floors.h"

enum { RING = 512 << 10, FLAGS = 512, SMALLEST_PIECE = 2048, LARGEST_PIECE = 32768, PIECES = 4, LEAD = 2 };

/* One for each rank, which sends through it. Positions count the bytes that have ever passed. */
static struct lane {
    struct flag emptied;
    /* Where each piece ends. */
    struct {
        _Alignas(LINE) _Atomic uint64_t value;
    } ends[FLAGS];
    _Alignas(PAGE) char ring[RING];
} *lanes;

static uint64_t written, pieces_written, emptied, taken, pieces_taken, rows_run;

/* Which stores are quicker depends on whether the cores share a cache, so each floor comes with both. */
static typeof(copy_blocks) *store;

/* Moves so many bytes between the ring and their place in a message. */
typedef void mover(struct work *work, char *ring, size_t at, size_t bytes);

static int write_piece(struct work *work, mover *put, size_t *done, size_t bytes) {
    struct lane *lane = &lanes[rank];
    /* Small enough that the two copies overlap, and large enough that the flags cost little. */
    size_t piece = bytes / PIECES / LINE * LINE;
    if (piece < SMALLEST_PIECE) piece = SMALLEST_PIECE;
    if (piece > LARGEST_PIECE) piece = LARGEST_PIECE;
    if (piece > bytes - *done) piece = bytes - *done;
    if (piece > RING - written % RING) piece = RING - written % RING;
    if (written + piece > emptied + RING && written + piece > (emptied = level(&lane->emptied.value)) + RING) return 0;
    put(work, lane->ring + written % RING, *done, piece);
    raise_to(&lane->ends[pieces_written++ % FLAGS].value, written += piece);
    *done += piece;
    return 1;
}

static int take_piece(struct work *work, mover *take, size_t *done) {
    struct lane *lane = &lanes[!rank];
    uint64_t end = level(&lane->ends[pieces_taken % FLAGS].value);
    if (end <= taken) return 0;
    take(work, lane->ring + taken % RING, *done, end - taken);
    if (end / (RING / 4) != taken / (RING / 4)) raise_to(&lane->emptied.value, end);
    *done += end - taken;
    taken = end;
    pieces_taken++;
    return 1;
}

/* Sends a message of `bytes` if there is `put`, and receives one if there is `take`. */
static inline void transfer(struct work *work, size_t bytes, mover *put, mover *take) {
    size_t sent = put ? 0 : bytes, received = take ? 0 : bytes;
    while (sent < bytes || received < bytes) {
        int moved = sent < bytes && write_piece(work, put, &sent, bytes);
        /* Asking for a piece that is not there yet would only hold up its writer. */
        if (received < bytes && (!moved || sent == bytes || sent - received > LEAD * LARGEST_PIECE))
            moved |= take_piece(work, take, &received);
        if (!moved) relax();
    }
}

static void put_plain(struct work *work, char *ring, size_t at, size_t bytes) {
    store((struct blocks){ring}, (struct blocks){work->out + at}, bytes, 1);
}

static void take_plain(struct work *work, char *ring, size_t at, size_t bytes) {
    copy_lines(work->in + at, ring, bytes);
}

static void take_sum(struct work *work, char *ring, size_t at, size_t bytes) {
    add_lines(work->in + at, work->out + at, ring, bytes);
}

/* A piece holds whole blocks, or lies within one. */
static void put_blocks(struct work *work, char *ring, size_t at, size_t bytes) {
    size_t run = work->block < bytes ? work->block : bytes;
    char *place = work->out + at / work->block * work->stride + at % work->block;
    store((struct blocks){ring, run}, (struct blocks){place, work->stride}, run, bytes / run);
}

static void take_blocks(struct work *work, char *ring, size_t at, size_t bytes) {
    size_t run = work->block < bytes ? work->block : bytes;
    char *place = work->in + at / work->block * work->stride + at % work->block;
    copy_blocks((struct blocks){place, work->stride}, (struct blocks){ring, run}, run, bytes / run);
}

static void pass(struct work *work, uint64_t value, int sender) {
    if (sender == rank) {
        write_lines(work->out, work->size, value);
        transfer(work, work->size, put_plain, NULL);
    } else {
        transfer(work, work->size, NULL, take_plain);
        check_lines(work->in, work->size, value);
    }
}

static void pingpong(struct work *work, uint64_t turn) {
    for (int sender = 0; sender < 2; sender++) pass(work, mark(turn, sender), sender);
}

static void bcast(struct work *work, uint64_t turn) { pass(work, mark(turn, 0), turn % 2); }

static void stream(struct work *work, uint64_t turn) {
    struct work one = *work;
    for (int message = 0; message < work->operations; message++, one.out += one.stride, one.in += one.stride)
        pass(&one, mark(turn, message), 0);
    one = (struct work){.size = LINE, .out = work->out, .in = work->in};
    pass(&one, turn, 1);
}

static void allreduce(struct work *work, uint64_t turn) {
    write_terms((double *)work->out, work->size / sizeof(double), turn);
    transfer(work, work->size, put_plain, take_sum);
    check_sums((double *)work->in, 0, work->size / sizeof(double), 2, turn);
}

static void alltoall(struct work *work, uint64_t turn) {
    size_t size = work->size;
    struct work other = {.out = work->out + !rank * size, .in = work->in + !rank * size};
    for (int to = 0; to < 2; to++) write_lines(work->out + to * size, size, mark(turn, rank) + to);
    transfer(&other, size, put_plain, take_plain);
    memcpy(work->in + rank * size, work->out + rank * size, size);
    for (int from = 0; from < 2; from++) check_lines(work->in + from * size, size, mark(turn, from) + rank);
}

static void exchange_blocks(struct work *work, uint64_t turn) {
    write_blocks(work, mark(turn, rank));
    transfer(work, work->blocks * work->block, put_blocks, take_blocks);
    check_blocks(work, mark(turn, !rank));
}

static void prepare_bcast(struct work *work) { work->in = work->out = allocate(work->size); }

static void prepare_alltoall(struct work *work) {
    work->out = allocate(2 * (size_t)work->size);
    work->in = allocate(2 * (size_t)work->size);
}

static void prepare_lanes(struct work *work, size_t block) {
    if (block < LINE || block & (block - 1)) fail("needs a power of two, from %d on", LINE);
    if (work->blocks & (work->blocks - 1)) fail("needs a power of two");
    if (!lanes) lanes = share(2 * sizeof *lanes);
    /* Each row starts a lap, so that its pieces meet the end of the ring. */
    written = taken = emptied = ++rows_run << 40;
    raise_to(&lanes[!rank].emptied.value, taken);
    store = strstr(work->row->name, "-streaming") ? stream_blocks : copy_blocks;
}

#define PREPARE(buffers, block)                         \
    static void with_##buffers(struct work *work) {     \
        prepare_##buffers(work);                        \
        prepare_lanes(work, work->block);               \
    }
PREPARE(round_trip, size)
PREPARE(buffers, size)
PREPARE(stream, size)
PREPARE(bcast, size)
PREPARE(alltoall, size)
PREPARE(layout, block)

#define FLOOR(name, size, ...) \
    {"floor-" name, size, TWO_RANKS, __VA_ARGS__}, {"floor-" name "-streaming", size, TWO_RANKS, __VA_ARGS__}

const struct row copy_floors[] = {
    FLOOR("copy", "BYTES", with_round_trip, pingpong),
    FLOOR("stream", "BYTES", with_stream, stream),
    FLOOR("bcast", "BYTES", with_bcast, bcast),
    FLOOR("allreduce", "BYTES", with_buffers, allreduce),
    FLOOR("alltoall", "BYTES", with_alltoall, alltoall),
    FLOOR("vector", "BYTES", with_layout, exchange_blocks, .detail = &vector_layout),
    FLOOR("face", "EDGE", with_layout, exchange_blocks, .detail = &face_layout),
    {0},
};
