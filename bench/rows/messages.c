/* Point-to-point and datatype rows. */
#include "rows.h"

enum { WINDOW_MESSAGES = 64, WINDOW_BYTES = 1 << 20, GHOST_LAYERS = 2 };

static void pingpong(struct work *work, uint64_t turn) {
    for (int sender = 0; sender < 2; sender++) {
        if (sender == rank) {
            write_lines(work->out, work->size, mark(turn, sender));
            MPI_Send(work->out, work->size, MPI_BYTE, !rank, 0, MPI_COMM_WORLD);
        } else {
            MPI_Recv(work->in, work->size, MPI_BYTE, sender, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            check_lines(work->in, work->size, mark(turn, sender));
        }
    }
}

/* Rank 0 waits here until rank 1 has come this far. */
static void acknowledge(void) {
    if (rank == 0) MPI_Recv(NULL, 0, MPI_BYTE, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    else MPI_Send(NULL, 0, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
}

/* Messages that are in flight together each have a buffer that starts a cache line. */
static void prepare_window(struct work *work, int messages, size_t bytes) {
    work->operations = messages;
    work->stride = (bytes + LINE - 1) / LINE * LINE;
    work->out = allocate(messages * work->stride);
    work->in = allocate(messages * work->stride);
    work->requests = allocate(messages * sizeof *work->requests);
}

static void start_send(struct work *work, int message, int bytes, int tag, uint64_t turn) {
    char *buffer = work->out + message * work->stride;
    write_lines(buffer, bytes, mark(turn, message));
    MPI_Isend(buffer, bytes, MPI_BYTE, 1, tag, MPI_COMM_WORLD, &work->requests[message]);
}

static void start_receive(struct work *work, int message, int bytes, int tag) {
    MPI_Irecv(work->in + message * work->stride, bytes, MPI_BYTE, 0, tag, MPI_COMM_WORLD, &work->requests[message]);
}

static void finish_window(struct work *work, int bytes, uint64_t turn) {
    MPI_Waitall(work->operations, work->requests, MPI_STATUSES_IGNORE);
    if (rank == 1)
        for (int message = 0; message < work->operations; message++)
            check_lines(work->in + message * work->stride, bytes, mark(turn, message));
}

/* Fewer large messages are in flight, or the row would time cache misses in its own buffers. */
static void prepare_stream(struct work *work) {
    int messages = WINDOW_MESSAGES;
    while (messages > 2 && work->size > WINDOW_BYTES / messages) messages /= 2;
    prepare_window(work, messages, work->size);
}

static void stream(struct work *work, uint64_t turn) {
    for (int message = 0; message < work->operations; message++) {
        if (rank == 0) start_send(work, message, work->size, 0, turn);
        else start_receive(work, message, work->size, 0);
    }
    finish_window(work, work->size, turn);
    acknowledge();
}

static void prepare_posted(struct work *work) {
    if (work->size == 0) fail("needs at least one receive");
    prepare_window(work, work->size, sizeof(uint64_t));
}

/* Each receive has its own tag, and the last one posted is matched first. */
static void posted(struct work *work, uint64_t turn) {
    if (rank == 1)
        for (int tag = 0; tag < work->size; tag++) start_receive(work, tag, sizeof(uint64_t), tag);
    acknowledge();
    if (rank == 0)
        for (int tag = work->size - 1; tag >= 0; tag--) start_send(work, tag, sizeof(uint64_t), tag, turn);
    finish_window(work, sizeof(uint64_t), turn);
}

static void ring(struct work *work, uint64_t turn) {
    int next = (rank + 1) % ranks, previous = (rank + ranks - 1) % ranks;
    write_lines(work->out, work->size, mark(turn, rank));
    MPI_Sendrecv(work->out, work->size, MPI_BYTE, next, 0, work->in, work->size, MPI_BYTE, previous, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    check_lines(work->in, work->size, mark(turn, previous));
}

static void prepare_layout(struct work *work, size_t blocks, size_t block, size_t stride) {
    MPI_Type_commit(&work->type);
    work->blocks = blocks;
    work->block = block;
    work->stride = stride;
    work->out = allocate(blocks * stride);
    work->in = allocate(blocks * stride);
}

/* Blocks of doubles, with gaps as long as the blocks. */
static void prepare_strided(struct work *work, int doubles) {
    int block = doubles * sizeof(double);
    if (work->size % block) fail("the size must be a multiple of %d", block);
    MPI_Type_vector(work->size / block, doubles, 2 * doubles, MPI_DOUBLE, &work->type);
    prepare_layout(work, work->size / block, block, 2 * block);
}

static void prepare_vector(struct work *work) { prepare_strided(work, 8); }

static void prepare_column(struct work *work) { prepare_strided(work, 1); }

/* The ghost layers across the middle axis of a cube of doubles. */
static void prepare_face(struct work *work) {
    int edge = work->size;
    if (edge < GHOST_LAYERS) fail("the edge must be at least %d", GHOST_LAYERS);
    int cube[] = {edge, edge, edge}, face[] = {edge, GHOST_LAYERS, edge}, corner[] = {0, 0, 0};
    MPI_Type_create_subarray(3, cube, face, corner, MPI_ORDER_C, MPI_DOUBLE, &work->type);
    prepare_layout(work, edge, sizeof(double) * GHOST_LAYERS * edge, sizeof(double) * edge * edge);
}

static void exchange_layout(struct work *work, uint64_t turn) {
    size_t blocks = work->blocks, block = work->block, stride = work->stride;
    char *out = work->out, *in = work->in;
    for (size_t at = 0; at < blocks; at++) write_lines(out + at * stride, block, mark(turn, rank) + at);
    MPI_Sendrecv(out, 1, work->type, !rank, 0, in, 1, work->type, !rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    for (size_t at = 0; at < blocks; at++) check_lines(in + at * stride, block, mark(turn, !rank) + at);
}

const struct row message_rows[] = {
    {"pingpong", "BYTES", TWO_RANKS, prepare_round_trip, pingpong},
    {"stream", "BYTES", TWO_RANKS, prepare_stream, stream},
    {"posted", "RECEIVES", TWO_RANKS, prepare_posted, posted},
    {"vector", "BYTES", TWO_RANKS, prepare_vector, exchange_layout},
    {"column", "BYTES", TWO_RANKS, prepare_column, exchange_layout},
    {"face", "EDGE", TWO_RANKS, prepare_face, exchange_layout},
    {"ring", "BYTES", ANY_RANKS, prepare_buffers, ring},
    {0},
};
