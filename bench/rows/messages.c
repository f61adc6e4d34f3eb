/* Point-to-point rows with one message in flight each way. */
#include "../harness/harness.h"

enum { PARTITIONS = 8 };
enum { SENDING, RECEIVING };

/* The arguments that name a row's message, to or from the other of two ranks. */
#define OUTGOING work->out, work->size, MPI_BYTE, !rank, 0, MPI_COMM_WORLD
#define INCOMING work->in, work->size, MPI_BYTE, !rank, 0, MPI_COMM_WORLD

static void send_standard(struct work *work) { MPI_Send(OUTGOING); }

static void send_synchronous(struct work *work) { MPI_Ssend(OUTGOING); }

static void send_buffered(struct work *work) { MPI_Bsend(OUTGOING); }

static void send_nonblocking(struct work *work) {
    MPI_Request request;
    MPI_Isend(OUTGOING, &request);
    complete(work, &request);
}

/* The receive for the answer is posted first, so that the answer can be a ready send. */
static void send_ready(struct work *work) {
    MPI_Irecv(INCOMING, &work->requests[RECEIVING]);
    MPI_Rsend(OUTGOING);
}

static void send_persistent(struct work *work) {
    MPI_Start(&work->requests[SENDING]);
    MPI_Wait(&work->requests[SENDING], MPI_STATUS_IGNORE);
}

static void send_partitioned(struct work *work) {
    MPI_Start(&work->requests[SENDING]);
    for (int partition = 0; partition < PARTITIONS; partition++) MPI_Pready(partition, work->requests[SENDING]);
    MPI_Wait(&work->requests[SENDING], MPI_STATUS_IGNORE);
}

static void receive_standard(struct work *work) { MPI_Recv(INCOMING, MPI_STATUS_IGNORE); }

static void receive_posted(struct work *work) { MPI_Wait(&work->requests[RECEIVING], MPI_STATUS_IGNORE); }

static void receive_nonblocking(struct work *work) {
    MPI_Request request;
    MPI_Irecv(INCOMING, &request);
    complete(work, &request);
}

static void receive_testing(struct work *work) {
    MPI_Request request;
    MPI_Irecv(INCOMING, &request);
    for (int done = 0; !done;) MPI_Test(&request, &done, MPI_STATUS_IGNORE);
}

static void receive_persistent(struct work *work) {
    MPI_Start(&work->requests[RECEIVING]);
    receive_posted(work);
}

static void check_status(struct work *work, const MPI_Status *status) {
    int bytes;
    MPI_Get_count(status, MPI_BYTE, &bytes);
    if (bytes != work->size || status->MPI_SOURCE != !rank || status->MPI_TAG != 0) fail("got a wrong status");
}

static void receive_wildcards(struct work *work) {
    MPI_Status status;
    MPI_Recv(work->in, work->size, MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &status);
    check_status(work, &status);
}

static void receive_probed(struct work *work) {
    MPI_Status status;
    MPI_Probe(!rank, 0, MPI_COMM_WORLD, &status);
    check_status(work, &status);
    receive_standard(work);
}

static void receive_polled(struct work *work) {
    MPI_Status status;
    for (int found = 0; !found;) MPI_Iprobe(MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &found, &status);
    check_status(work, &status);
    receive_standard(work);
}

static void receive_matched(struct work *work) {
    MPI_Message message;
    MPI_Status status;
    MPI_Mprobe(!rank, 0, MPI_COMM_WORLD, &message, &status);
    check_status(work, &status);
    MPI_Mrecv(work->in, work->size, MPI_BYTE, &message, MPI_STATUS_IGNORE);
}

static void prepare_buffered(struct work *work) {
    /* An MPI may not yet have noticed that earlier messages have left. */
    int room = 4 * (work->size + MPI_BSEND_OVERHEAD);
    prepare_round_trip(work);
    MPI_Buffer_attach(allocate(room), room);
}

static void detach(struct work *work) {
    void *buffer;
    int room;
    MPI_Buffer_detach(&buffer, &room);
}

static void prepare_pair(struct work *work) {
    prepare_round_trip(work);
    prepare_requests(work, 2);
}

/* Rank 1 has a receive posted from one step to the next, and rank 0 sends it a last message. */
static void prepare_ready(struct work *work) {
    prepare_pair(work);
    if (rank == 1) MPI_Irecv(INCOMING, &work->requests[RECEIVING]);
}

static void finish_ready(struct work *work) {
    if (rank == 0) send_standard(work);
    else receive_posted(work);
}

static void prepare_persistent(struct work *work) {
    prepare_pair(work);
    MPI_Send_init(OUTGOING, &work->requests[SENDING]);
    MPI_Recv_init(INCOMING, &work->requests[RECEIVING]);
}

static void prepare_partitioned(struct work *work) {
    if (work->size % PARTITIONS) fail("the size must be a multiple of %d", PARTITIONS);
    int each = work->size / PARTITIONS;
    prepare_pair(work);
    MPI_Psend_init(work->out, PARTITIONS, each, MPI_BYTE, !rank, 0, MPI_COMM_WORLD, MPI_INFO_NULL,
                   &work->requests[SENDING]);
    MPI_Precv_init(work->in, PARTITIONS, each, MPI_BYTE, !rank, 0, MPI_COMM_WORLD, MPI_INFO_NULL,
                   &work->requests[RECEIVING]);
}

struct calls {
    void (*send)(struct work *), (*receive)(struct work *);
};

static inline void pass(struct work *work, uint64_t turn, int sender) {
    const struct calls *calls = work->row->detail;
    if (sender == rank) {
        write_lines(work->out, work->size, mark(turn, sender));
        calls->send(work);
    } else {
        calls->receive(work);
        check_lines(work->in, work->size, mark(turn, sender));
    }
}

static void pingpong(struct work *work, uint64_t turn) {
    pass(work, turn, 0);
    pass(work, turn, 1);
}

static void from_rank_0(struct work *work, uint64_t turn) { pass(work, turn, 0); }

static void from_rank_1(struct work *work, uint64_t turn) { pass(work, turn, 1); }

static void prepare_ring(struct work *work) {
    prepare_buffers(work);
    prepare_requests(work, 2);
}

static void ring(struct work *work, uint64_t turn) {
    int next = (rank + 1) % ranks, previous = (rank + ranks - 1) % ranks;
    write_lines(work->out, work->size, mark(turn, rank));
    if (work->row->form == BLOCKING) {
        MPI_Sendrecv(work->out, work->size, MPI_BYTE, next, 0, work->in, work->size, MPI_BYTE, previous, 0,
                     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    } else {
        MPI_Irecv(work->in, work->size, MPI_BYTE, previous, 0, MPI_COMM_WORLD, &work->requests[RECEIVING]);
        MPI_Isend(work->out, work->size, MPI_BYTE, next, 0, MPI_COMM_WORLD, &work->requests[SENDING]);
        MPI_Waitall(2, work->requests, MPI_STATUSES_IGNORE);
    }
    check_lines(work->in, work->size, mark(turn, previous));
}

static void ring_replace(struct work *work, uint64_t turn) {
    int next = (rank + 1) % ranks, previous = (rank + ranks - 1) % ranks;
    write_lines(work->out, work->size, mark(turn, rank));
    MPI_Sendrecv_replace(work->out, work->size, MPI_BYTE, next, 0, previous, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    check_lines(work->out, work->size, mark(turn, previous));
}

static void to_self(struct work *work, uint64_t turn) {
    write_lines(work->out, work->size, mark(turn, rank));
    MPI_Sendrecv(work->out, work->size, MPI_BYTE, rank, 0, work->in, work->size, MPI_BYTE, rank, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    check_lines(work->in, work->size, mark(turn, rank));
}

/* Rank 0 answers requests in the order that they come. */
static void server(struct work *work, uint64_t turn) {
    MPI_Status status;
    int tag = turn % 2;
    if (rank != 0) {
        write_lines(work->out, work->size, mark(turn, rank));
        MPI_Sendrecv(work->out, work->size, MPI_BYTE, 0, tag, NULL, 0, MPI_BYTE, 0, tag, MPI_COMM_WORLD, &status);
        return;
    }
    for (int served = 1; served < ranks; served++) {
        MPI_Recv(work->in, work->size, MPI_BYTE, MPI_ANY_SOURCE, tag, MPI_COMM_WORLD, &status);
        check_lines(work->in, work->size, mark(turn, status.MPI_SOURCE));
        MPI_Send(NULL, 0, MPI_BYTE, status.MPI_SOURCE, tag, MPI_COMM_WORLD);
    }
}

#define CALLS(send, receive) .detail = &(const struct calls){send_##send, receive_##receive}
#define PINGPONG(name, prepare, ...) {name, "BYTES", TWO_RANKS, prepare, pingpong, __VA_ARGS__}

const struct row message_rows[] = {
    PINGPONG("pingpong", prepare_round_trip, CALLS(standard, standard)),
    PINGPONG("ssend", prepare_round_trip, CALLS(synchronous, standard)),
    PINGPONG("bsend", prepare_buffered, CALLS(buffered, standard), .finish = detach),
    PINGPONG("rsend", prepare_ready, CALLS(ready, posted), .finish = finish_ready),
    PINGPONG("isend", prepare_round_trip, CALLS(nonblocking, nonblocking)),
    PINGPONG("test", prepare_round_trip, CALLS(standard, testing)),
    PINGPONG("send-init", prepare_persistent, CALLS(persistent, persistent)),
    PINGPONG("partitioned", prepare_partitioned, CALLS(partitioned, persistent)),
    PINGPONG("wildcards", prepare_round_trip, CALLS(standard, wildcards)),
    PINGPONG("probe", prepare_round_trip, CALLS(standard, probed)),
    PINGPONG("iprobe", prepare_round_trip, CALLS(standard, polled)),
    PINGPONG("mprobe", prepare_round_trip, CALLS(standard, matched)),
    {"isend-overlap", "BYTES", TWO_RANKS, prepare_buffers, from_rank_0, CALLS(nonblocking, nonblocking),
     .form = OVERLAPPED},
    {"irecv-overlap", "BYTES", TWO_RANKS, prepare_buffers, from_rank_1, CALLS(nonblocking, nonblocking),
     .form = OVERLAPPED},
    {"ring", "BYTES", ANY_RANKS, prepare_ring, ring},
    {"iring", "BYTES", ANY_RANKS, prepare_ring, ring, .form = NONBLOCKING},
    {"ring-replace", "BYTES", ANY_RANKS, prepare_buffers, ring_replace},
    {"self", "BYTES", ANY_RANKS, prepare_buffers, to_self},
    {"server", "BYTES", ANY_RANKS, prepare_buffers, server},
    {0},
};
