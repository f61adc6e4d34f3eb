/* Connecting through ports, names and sockets: within a job, or between a "server" job and a "client" job. */
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "check.h"

/* Every process hears from each of the other group's, and then the groups part. */
static void greet(MPI_Comm inter) {
    int me = GET(int, MPI_Comm_rank, inter), count = GET(int, MPI_Comm_remote_size, inter), heard;
    MPI_Request sends[count];
    for (int i = 0; i < count; i++) MPI_Issend(&me, 1, MPI_INT, i, 0, inter, &sends[i]);
    for (int i = 0; i < count; i++) {
        MPI_Recv(&heard, 1, MPI_INT, i, 0, inter, MPI_STATUS_IGNORE);
        CHECK_EQ(heard, i);
    }
    EACH(send, sends) MPI_Request_free(send);
    MPI_Comm_disconnect(&inter);
    CHECK(inter == MPI_COMM_NULL);
}

static void meet_again_and_again(MPI_Comm group, bool serves) {
    char port[MPI_MAX_PORT_NAME] = "";
    int root = GET(int, MPI_Comm_size, group) - 1;
    bool is_root = GET(int, MPI_Comm_rank, group) == root;
    if (is_root && serves) MPI_Open_port(MPI_INFO_NULL, port), MPI_Publish_name("a/service", MPI_INFO_NULL, port);
    while (is_root && !serves && MPI_Lookup_name("a/service", MPI_INFO_NULL, port)) usleep(1000);
    for (int round = 0; round < 5; round++)
        greet(GET(MPI_Comm, (serves ? MPI_Comm_accept : MPI_Comm_connect), port, MPI_INFO_NULL, root, group));
    if (!is_root || !serves) return;
    CHECK(!MPI_Unpublish_name("a/service", MPI_INFO_NULL, port));
    CHECK_EQ(class_of(MPI_Unpublish_name("a/service", MPI_INFO_NULL, port)), MPI_ERR_SERVICE);
    MPI_Close_port(port);
    CHECK_EQ(class_of(MPI_Lookup_name("a/service", MPI_INFO_NULL, port)), MPI_ERR_NAME);
}

static void join_leaves_the_socket_as_it_was(bool serves) {
    struct sockaddr_un address = {AF_UNIX, "socket"};
    int fd = socket(AF_UNIX, SOCK_STREAM, 0);
    if (serves) {
        CHECK(!bind(fd, (void *)&address, sizeof address) && !listen(fd, 1));
        fd = accept(fd, NULL, NULL);
    }
    while (!serves && connect(fd, (void *)&address, sizeof address)) usleep(1000);
    MPI_Comm inter = GET(MPI_Comm, MPI_Comm_join, fd);
    char byte = 'x';
    CHECK(write(fd, &byte, 1) == 1 && read(fd, &byte, 1) == 1 && byte == 'x');
    greet(inter);
}

static void every_member_hears_that_nobody_accepts(void) {
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    char port[MPI_MAX_PORT_NAME];
    MPI_Comm inter;
    MPI_Info brief;
    MPI_Info_create(&brief);
    MPI_Info_set(brief, "timeout", "0.05");
    MPI_Open_port(MPI_INFO_NULL, port);
    CHECK_EQ(class_of(MPI_Comm_connect(port, brief, 0, WORLD, &inter)), MPI_ERR_PORT);
    MPI_Close_port(port);
    CHECK_EQ(class_of(MPI_Comm_connect(port, MPI_INFO_NULL, 0, WORLD, &inter)), MPI_ERR_PORT);
    CHECK_EQ(class_of(MPI_Comm_accept(port, MPI_INFO_NULL, 0, WORLD, &inter)), MPI_ERR_PORT);
    CHECK_EQ(class_of(MPI_Comm_connect("nonsense", MPI_INFO_NULL, 0, WORLD, &inter)), MPI_ERR_PORT);
    CHECK_EQ(class_of(MPI_Comm_join(STDIN_FILENO + 999, &inter)), MPI_ERR_ARG);
}

/* Serves two clients, which a wrapper runs one after the other. */
static int visit(bool serves) {
    char port[MPI_MAX_PORT_NAME];
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    if (serves) MPI_Open_port(MPI_INFO_NULL, port), MPI_Publish_name("visits", MPI_INFO_NULL, port);
    while (!serves && MPI_Lookup_name("visits", MPI_INFO_NULL, port) != MPI_SUCCESS) usleep(1000);
    for (int visits = 0; visits < 1 + serves; visits++) {
        MPI_Comm inter;
        (serves ? MPI_Comm_accept : MPI_Comm_connect)(port, MPI_INFO_NULL, 0, WORLD, &inter);
        MPI_Barrier(inter);
        MPI_Comm_free(&inter);
    }
    return finish();
}

int main(int argc, char **argv) {
    start();
    bool serves = argc > 1 ? !strcmp(argv[1], "server") : rank % 2;
    if (argc > 2) return visit(serves);
    MPI_Comm group = GET(MPI_Comm, MPI_Comm_split, WORLD, serves, 0);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    meet_again_and_again(group, serves);
    if (GET(int, MPI_Comm_rank, group) == 0) join_leaves_the_socket_as_it_was(serves);
    RUN(every_member_hears_that_nobody_accepts);
    return finish();
}
