/* Usage: other_version VERSION, with no launcher.
 * Two jobs join through a relay that changes the version's first digit, so each takes the other for another Candor. */
#define _GNU_SOURCE
#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

/* Starts a job, and gives the relay's end of its socket. */
static int start_job(void) {
    int ends[2];
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    if (fork() != 0) return close(ends[1]), ends[0];
    close(ends[0]);
    start();
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    MPI_Comm inter;
    char text[MPI_MAX_ERROR_STRING];
    GET(int, MPI_Error_string, MPI_Comm_join(ends[1], &inter), text);
    puts(text);
    exit(finish());
}

int main(int argc, char **argv) {
    CHECK_EQ(argc, 2);
    struct pollfd jobs[] = {{start_job(), POLLIN}, {start_job(), POLLIN}};
    for (int open = 2; open > 0 && poll(jobs, 2, -1) > 0;) {
        for (int from = 0; from < 2; from++) {
            if (!jobs[from].revents) continue;
            char bytes[64 * KIB];
            ssize_t length = read(jobs[from].fd, bytes, sizeof bytes);
            if (length <= 0) {
                jobs[from].fd = -1, open--;
                continue;
            }
            char *version = memmem(bytes, length, argv[1], strlen(argv[1]) + 1);
            if (version) *version = 'X';
            send(jobs[!from].fd, bytes, length, MSG_NOSIGNAL);
        }
    }
    while (wait(NULL) > 0) {}
}
