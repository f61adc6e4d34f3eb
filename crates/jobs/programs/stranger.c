/* Usage: stranger KIND ADDRESS..., with kinds as `ss` names them: u_str and u_dgr for abstract names, tcp for ports of loopback.
 * It calls at each socket of a test's own job, and prints those that tell it anything. It then keeps idle connections open,
 * and goes on with junk to the Unix sockets and ever more calls to the ports, until the file `leave` exists. */
#include <errno.h>
#include <netinet/in.h>
#include <poll.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum { IDLE = 300, LATEST = 600, JUNK = 20, BURST = 1000, PATIENCE_MS = 30000 };

/* What `candor status` says first. */
static const char QUESTION[] = {0, 0, 0, 2, 2, 0};

static int call(const char *kind, const char *address) {
    struct sockaddr_in port = {AF_INET, htons(atoi(address)), {htonl(INADDR_LOOPBACK)}};
    struct sockaddr_un name = {AF_UNIX};
    strncpy(name.sun_path + 1, address + 1, sizeof name.sun_path - 2);
    bool is_tcp = strcmp(kind, "tcp") == 0;
    int type = strcmp(kind, "u_dgr") == 0 ? SOCK_DGRAM : SOCK_STREAM;
    int line = socket(is_tcp ? AF_INET : AF_UNIX, type | (is_tcp ? 0 : SOCK_NONBLOCK), 0);
    int failed = is_tcp ? connect(line, (void *)&port, sizeof port)
                        : connect(line, (void *)&name, offsetof(struct sockaddr_un, sun_path) + strlen(address));
    return failed ? close(line), -1 : line;
}

static void send_junk(const char *kind, const char *address, int pieces) {
    int line = call(kind, address), junk[64];
    for (size_t i = 0; i < sizeof junk / sizeof *junk; i++) junk[i] = random();
    while (pieces--) send(line, junk, random() % sizeof junk, MSG_NOSIGNAL | MSG_DONTWAIT);
    close(line);
}

/* Keeps the latest calls open. A reset leaves no port in TIME_WAIT. */
static void call_again(const char *address) {
    static int lines[LATEST], turn;
    int *line = &lines[turn++ % LATEST];
    if (*line > 0) close(*line);
    *line = call("tcp", address);
    setsockopt(*line, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
}

static bool answers(int line) {
    char byte;
    send(line, QUESTION, sizeof QUESTION, MSG_NOSIGNAL);
    return poll(&(struct pollfd){line, POLLIN}, 1, PATIENCE_MS) == 1 && read(line, &byte, 1) == 1;
}

int main(int argc, char **argv) {
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    for (char **word = argv + 1; *word; word += 2) {
        int line = call(word[0], word[1]);
        if (line < 0) printf("%s cannot be called: %s\n", word[1], strerror(errno));
        else if (strcmp(word[0], "u_str") == 0 && answers(line)) printf("%s answered\n", word[1]);
        for (int i = 0; i < JUNK; i++) send_junk(word[0], word[1], 2);
        for (int i = 0; i < IDLE && strcmp(word[0], "u_dgr") != 0; i++) call(word[0], word[1]);
    }
    printf("called %d\n", argc / 2);
    fflush(stdout);
    while (access("leave", F_OK) != 0)
        for (char **word = argv + 1; *word; word += 2)
            if (strcmp(word[0], "tcp") == 0) for (int i = 0; i < IDLE; i++) call_again(word[1]);
            else send_junk(word[0], word[1], strcmp(word[0], "u_dgr") == 0 ? BURST : 1);
}
