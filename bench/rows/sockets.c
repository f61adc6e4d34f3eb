/* The floor of TCP: the same bytes through one loopback connection, with no MPI. */
#include "../harness/harness.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

static int connection = -1;

static void prepare_connection(struct work *work) {
    prepare_round_trip(work);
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

static void put(struct work *work, uint64_t turn) {
    write_lines(work->out, work->size, mark(turn, rank));
    for (size_t done = 0; done < (size_t)work->size;)
        done += moved(send(connection, work->out + done, work->size - done, MSG_DONTWAIT));
}

static void get(struct work *work, uint64_t turn) {
    for (size_t done = 0; done < (size_t)work->size;)
        done += moved(recv(connection, work->in + done, work->size - done, MSG_DONTWAIT));
    check_lines(work->in, work->size, mark(turn, !rank));
}

static void socket_pingpong(struct work *work, uint64_t turn) {
    if (rank == 0) put(work, turn);
    get(work, turn);
    if (rank == 1) put(work, turn);
}

static void prepare_exchange(struct work *work) {
    if (work->size > PAGE) fail("more than %d bytes may not fit in the socket", PAGE);
    prepare_connection(work);
    work->operations = 1;
}

static void socket_exchange(struct work *work, uint64_t turn) {
    put(work, turn);
    get(work, turn);
}

const struct row socket_rows[] = {
    {"floor-tcp", "BYTES", TWO_RANKS, prepare_connection, socket_pingpong},
    {"floor-tcp-exchange", "BYTES", TWO_RANKS, prepare_exchange, socket_exchange},
    {0},
};
