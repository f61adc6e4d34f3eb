/* The floor of TCP: the same bytes through one loopback connection, with no MPI. */
#include "../harness/harness.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

static int connection = -1;

static void connect_ranks(void) {
    if (connection >= 0) return;
    struct sockaddr_in *address = share(sizeof *address);
    socklen_t length = sizeof *address;
    int own = must(socket(AF_INET, SOCK_STREAM, 0), "socket");
    if (rank == 0) {
        *address = (struct sockaddr_in){.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
        must(bind(own, (struct sockaddr *)address, length), "bind");
        must(listen(own, 1), "listen");
        must(getsockname(own, (struct sockaddr *)address, &length), "getsockname");
    }
    meet();
    if (rank == 1) must(connect(own, (struct sockaddr *)address, length), "connect");
    connection = rank == 0 ? must(accept(own, NULL, NULL), "accept") : own;
    if (rank == 0) close(own);
    must(setsockopt(connection, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)), "setsockopt");
}

/* Neither call sleeps: both are made again at once. */
static size_t moved(ssize_t result) {
    if (result == 0) fail("the connection was closed");
    return result < 0 && errno == EAGAIN ? 0 : must(result, "send or recv");
}

static void send_all(const char *buffer, size_t bytes) {
    for (size_t done = 0; done < bytes;) done += moved(send(connection, buffer + done, bytes - done, MSG_DONTWAIT));
}

static void receive_all(char *buffer, size_t bytes) {
    for (size_t done = 0; done < bytes;) done += moved(recv(connection, buffer + done, bytes - done, MSG_DONTWAIT));
}

static void put(struct work *work, uint64_t turn) {
    write_lines(work->out, work->size, mark(turn, rank));
    send_all(work->out, work->size);
}

static void get(struct work *work, uint64_t turn) {
    receive_all(work->in, work->size);
    check_lines(work->in, work->size, mark(turn, !rank));
}

static void prepare_pingpong(struct work *work) {
    connect_ranks();
    prepare_round_trip(work);
}

static void socket_pingpong(struct work *work, uint64_t turn) {
    if (rank == 0) put(work, turn);
    get(work, turn);
    if (rank == 1) put(work, turn);
}

static void prepare_exchange(struct work *work) {
    if (work->size > PAGE) fail("more than %d bytes may not fit in the socket", PAGE);
    connect_ranks();
    prepare_buffers(work);
}

static void socket_exchange(struct work *work, uint64_t turn) {
    put(work, turn);
    get(work, turn);
}

static void prepare_socket_stream(struct work *work) {
    connect_ranks();
    prepare_stream(work);
}

/* The window's messages lie end to end, and go in one write. */
static void socket_stream(struct work *work, uint64_t turn) {
    size_t size = work->size;
    char answer = 0;
    if (rank == 0) {
        for (int at = 0; at < work->operations; at++) write_lines(work->out + at * size, size, mark(turn, at));
        send_all(work->out, work->operations * size);
        receive_all(&answer, 1);
    } else {
        receive_all(work->in, work->operations * size);
        for (int at = 0; at < work->operations; at++) check_lines(work->in + at * size, size, mark(turn, at));
        send_all(&answer, 1);
    }
}

const struct row socket_floors[] = {
    {"floor-tcp", "BYTES", TWO_RANKS, prepare_pingpong, socket_pingpong},
    {"floor-tcp-exchange", "BYTES", TWO_RANKS, prepare_exchange, socket_exchange},
    {"floor-tcp-stream", "BYTES", TWO_RANKS, prepare_socket_stream, socket_stream},
    {0},
};
