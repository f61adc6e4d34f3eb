/* Spawning. The program is its own child, and its first argument says which part it plays. */
#include <signal.h>
#include <unistd.h>

#include "check.h"

#define WORDS(...) ((char *[]){__VA_ARGS__, NULL})

static char *self;

static MPI_Comm parent(void) {
    MPI_Comm comm;
    MPI_Comm_get_parent(&comm);
    return comm;
}

static MPI_Comm spawn(MPI_Comm parents, int count, char **arguments) {
    MPI_Comm children;
    MPI_Comm_spawn(self, arguments, count, MPI_INFO_NULL, 0, parents, &children, MPI_ERRCODES_IGNORE);
    return children;
}

/* Both groups call this. Every pair of processes trades a long message. */
static void talk(MPI_Comm inter, bool is_child) {
    MPI_Comm all = GET(MPI_Comm, MPI_Intercomm_merge, inter, is_child);
    int me = GET(int, MPI_Comm_rank, all), count = GET(int, MPI_Comm_size, all), length = 300 * KIB;
    char *data = filled(length, me), *room = zeroed(length, 1);
    for (int step = 1; step < count; step++) {
        int source = (me + count - step) % count;
        MPI_Sendrecv(data, length, MPI_BYTE, (me + step) % count, 0, room, length, MPI_BYTE, source, 0, all, MPI_STATUS_IGNORE);
        CHECK_FILLED(room, length, source);
    }
    free(data), free(room);
    MPI_Comm_disconnect(&all);
}

static void arguments_arrive_unchanged(void) {
    int codes[3] = {-1, -1, -1}, root = size - 1;
    MPI_Info infos[2] = {MPI_INFO_NULL, MPI_INFO_NULL};
    MPI_Info_create(&infos[0]);
    MPI_Info_set(infos[0], "wdir", "/");
    char **arguments[] = {WORDS("words", ":", "", "-n", "a b;$x"), WORDS("words")};
    MPI_Comm children;
    MPI_Comm_spawn_multiple(rank == root ? 2 : -1, WORDS(self, self), arguments, INTS(1, 2), infos, root, WORLD, &children, codes);
    CHECK_INTS(codes, INTS(0, 0, 0), 3);
    CHECK_EQ(GET(int, MPI_Comm_remote_size, children), 3);
    talk(children, false);
    MPI_Comm_disconnect(&children);
}

static void check_words(int argc, char **argv) {
    int *appnum, is_set;
    MPI_Comm_get_attr(WORLD, MPI_APPNUM, &appnum, &is_set);
    CHECK(is_set && *appnum == (rank > 0));
    CHECK_EQ(!strcmp(getcwd(NULL, 0), "/"), rank == 0);
    CHECK_EQ(argc, rank ? 2 : 6);
    for (int i = 2; i < argc; i++) CHECK(!strcmp(argv[i], WORDS(":", "", "-n", "a b;$x")[i - 2]));
}

/* Two jobs that only their parents know are introduced to each other. */
static void siblings_meet(void) {
    MPI_Comm first = spawn(WORLD, 2, WORDS("first")), second = spawn(WORLD, 1, WORDS("second"));
    MPI_Comm with_first = GET(MPI_Comm, MPI_Intercomm_merge, first, false);
    MPI_Comm with_second = GET(MPI_Comm, MPI_Intercomm_merge, second, false);
    talk(GET(MPI_Comm, MPI_Intercomm_create, with_first, 0, with_second, size, 0), false);
}

static void a_job_that_does_not_start_is_an_error(void) {
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Comm children;
    int codes[2];
    CHECK_EQ(class_of(MPI_Comm_spawn("true", NULL, 2, MPI_INFO_NULL, 0, WORLD, &children, codes)), MPI_ERR_SPAWN);
    CHECK(children == MPI_COMM_NULL && class_of(codes[1]) == MPI_ERR_SPAWN);
}

static void be_child(MPI_Comm parents, int argc, char **argv) {
    const char *part = argv[1];
    if (!strcmp(part, "words")) {
        check_words(argc, argv);
        talk(parents, true);
        MPI_Comm_disconnect(&parents);
        CHECK(parent() == MPI_COMM_NULL);
    } else if (!strcmp(part, "first") || !strcmp(part, "second")) {
        MPI_Comm merged = GET(MPI_Comm, MPI_Intercomm_merge, parents, true);
        bool is_second = *part == 's';
        talk(GET(MPI_Comm, MPI_Intercomm_create, is_second ? WORLD : merged, 0, merged, 0, 0), is_second);
    } else if (!strcmp(part, "host")) {
        char host[MPI_MAX_PROCESSOR_NAME];
        MPI_Get_processor_name(host, &(int){0});
        printf("child %d is on %s\n", rank, host);
        talk(parents, true);
    } else if (!strcmp(part, "crash")) {
        raise(SIGKILL);
    } else if (!strcmp(part, "orphan")) {
        MPI_Recv(NULL, 0, MPI_INT, 0, 0, parents, MPI_STATUS_IGNORE);
    } else {
        MPI_Comm_disconnect(&parents);
        usleep(200000);
        puts("the child outlived its parent's MPI");
    }
    MPI_Finalize();
    exit(strcmp(part, "late-failure") ? 0 : 7);
}

int main(int argc, char **argv) {
    start();
    self = argv[0];
    if (parent() != MPI_COMM_NULL) be_child(parent(), argc, argv);
    if (argc > 1) {
        MPI_Comm children = spawn(WORLD, 3, WORDS(argv[1]));
        if (!strcmp(argv[1], "host")) talk(children, false);
        if (!strcmp(argv[1], "crash")) MPI_Recv(NULL, 0, MPI_INT, 0, 0, children, MPI_STATUS_IGNORE);
        if (!strcmp(argv[1], "orphan")) MPI_Abort(WORLD, 5);
        if (!strcmp(argv[1], "late-failure")) MPI_Comm_disconnect(&children);
        return finish();
    }
    RUN(arguments_arrive_unchanged);
    RUN(siblings_meet);
    RUN(a_job_that_does_not_start_is_an_error);
    return finish();
}
