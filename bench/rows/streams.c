/* Point-to-point rows with many messages in flight from rank 0 to rank 1. */
#include "../harness/harness.h"

/* The arguments that name one of the messages. */
#define OUTGOING(message, tag) work->out + (message) * work->stride, work->block, MPI_BYTE, 1, tag, MPI_COMM_WORLD
#define INCOMING(message, tag) work->in + (message) * work->stride, work->block, MPI_BYTE, 0, tag, MPI_COMM_WORLD

/* The other rank waits here until `sender` has come this far. */
static void signal_from(int sender) {
    enum { TAG = 32767 };
    if (rank == sender) MPI_Send(NULL, 0, MPI_BYTE, !rank, TAG, MPI_COMM_WORLD);
    else MPI_Recv(NULL, 0, MPI_BYTE, sender, TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void fill(struct work *work, int message, uint64_t turn) {
    write_lines(work->out + message * work->stride, work->block, mark(turn, message));
}

static void start_send(struct work *work, int message, int tag, uint64_t turn) {
    fill(work, message, turn);
    MPI_Isend(OUTGOING(message, tag), &work->requests[message]);
}

static void start_receive(struct work *work, int message, int tag) {
    MPI_Irecv(INCOMING(message, tag), &work->requests[message]);
}

static void start_all(struct work *work, uint64_t turn) {
    for (int message = 0; message < work->operations; message++) {
        if (rank == 0) start_send(work, message, 0, turn);
        else start_receive(work, message, 0);
    }
}

static void check_all(struct work *work, uint64_t turn) {
    if (rank == 1)
        for (int message = 0; message < work->operations; message++)
            check_lines(work->in + message * work->stride, work->block, mark(turn, message));
}

static void finish_all(struct work *work, uint64_t turn) {
    MPI_Waitall(work->operations, work->requests, MPI_STATUSES_IGNORE);
    check_all(work, turn);
}

static void stream(struct work *work, uint64_t turn) {
    start_all(work, turn);
    finish_all(work, turn);
    signal_from(1);
}

static void stream_waitany(struct work *work, uint64_t turn) {
    start_all(work, turn);
    for (int left = work->operations, which; left; left--)
        MPI_Waitany(work->operations, work->requests, &which, MPI_STATUS_IGNORE);
    check_all(work, turn);
    signal_from(1);
}

static void stream_blocking(struct work *work, uint64_t turn) {
    for (int message = 0; message < work->operations; message++) {
        if (rank == 0) {
            fill(work, message, turn);
            MPI_Send(OUTGOING(message, 0));
        } else {
            MPI_Recv(INCOMING(message, 0), MPI_STATUS_IGNORE);
        }
    }
    check_all(work, turn);
    signal_from(1);
}

/* MPI_Startall keeps no order, so each message has its own tag. */
static void prepare_persistent(struct work *work) {
    prepare_stream(work);
    for (int tag = 0; tag < work->operations; tag++) {
        if (rank == 0) MPI_Send_init(OUTGOING(tag, tag), &work->requests[tag]);
        else MPI_Recv_init(INCOMING(tag, tag), &work->requests[tag]);
    }
}

static void stream_persistent(struct work *work, uint64_t turn) {
    if (rank == 0)
        for (int message = 0; message < work->operations; message++) fill(work, message, turn);
    MPI_Startall(work->operations, work->requests);
    finish_all(work, turn);
    signal_from(1);
}

static void prepare_queue(struct work *work) {
    if (work->size == 0 || work->size > 32767) fail("needs from 1 to 32767 messages");
    prepare_window(work, work->size, sizeof(uint64_t));
}

/* Each receive has its own tag, and the last one posted is matched first. */
static void posted(struct work *work, uint64_t turn) {
    if (rank == 1)
        for (int tag = 0; tag < work->size; tag++) start_receive(work, tag, tag);
    signal_from(1);
    if (rank == 0)
        for (int tag = work->size - 1; tag >= 0; tag--) start_send(work, tag, tag, turn);
    finish_all(work, turn);
}

/* The same, but the messages come first. */
static void unexpected(struct work *work, uint64_t turn) {
    if (rank == 0)
        for (int tag = 0; tag < work->size; tag++) start_send(work, tag, tag, turn);
    signal_from(0);
    if (rank == 1)
        for (int tag = work->size - 1; tag >= 0; tag--) start_receive(work, tag, tag);
    finish_all(work, turn);
    signal_from(1);
}

const struct row stream_rows[] = {
    {"stream", "BYTES", TWO_RANKS, prepare_stream, stream},
    {"stream-waitany", "BYTES", TWO_RANKS, prepare_stream, stream_waitany},
    {"stream-send", "BYTES", TWO_RANKS, prepare_stream, stream_blocking},
    {"stream-init", "BYTES", TWO_RANKS, prepare_persistent, stream_persistent},
    {"posted", "RECEIVES", TWO_RANKS, prepare_queue, posted},
    {"unexpected", "MESSAGES", TWO_RANKS, prepare_queue, unexpected},
    {0},
};
