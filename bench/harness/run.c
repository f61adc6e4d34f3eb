/* Runs the rows that the command line names, or that a driver asks for one at a time. */
#define _GNU_SOURCE
#include "../library.h"
#include "harness.h"

#include <errno.h>
#include <sched.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

int rank, ranks, cpus[2] = {0, 1};

static const struct row *const *families;
static const char *running = "bench";
static int samples = 5;
static double sample_seconds = 0.004;

void fail(const char *format, ...) {
    char cause[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    fprintf(stderr, "%s: rank %d: %s\n", running, rank, cause);
    MPI_Abort(MPI_COMM_WORLD, 1);
    abort();
}

long must(long result, const char *call) {
    if (result < 0) fail("%s failed: %s", call, strerror(errno));
    return result;
}

int create_file(char name[PAGE]) {
    snprintf(name, PAGE, "%s/candor-bench-XXXXXX", getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp");
    return must(mkstemp(name), "mkstemp");
}

static _Noreturn void usage(void) {
    static const char *const limits[] = {[ANY_RANKS] = "", [ONE_RANK] = " (one rank)", [TWO_RANKS] = " (two ranks)"};
    if (rank == 0) {
        fputs("usage: rows [-s SAMPLES] [-t MILLISECONDS_A_SAMPLE] [-c CPU,CPU] [-m] ROW[+unaligned|+alloc-mem]...\n"
              "-m asks for MPI_THREAD_MULTIPLE. The rows are:\n",
              stderr);
        for (const struct row *const *family = families; *family; family++)
            for (const struct row *row = *family; row->name; row++)
                fprintf(stderr, "  %s%s%s%s\n", row->name, row->size ? ":" : "", row->size ? row->size : "",
                        limits[row->ranks]);
    }
    MPI_Finalize();
    exit(2);
}

/* Whether `word` names `row`. If so, it has set `size` and `origin`. */
static int names(const char *word, const struct row *row, int *size) {
    static const char *const endings[] = {[ALIGNED] = "", [UNALIGNED] = "+unaligned", [ALLOC_MEM] = "+alloc-mem"};
    int length = strlen(row->name);
    if (strncmp(word, row->name, length)) return 0;
    word += length;
    if (row->size) {
        if (sscanf(word, ":%9d%n", size, &length) != 1 || *size < 0) return 0;
        word += length;
    }
    for (origin = ALIGNED; origin <= ALLOC_MEM; origin++)
        if (!strcmp(word, endings[origin])) return 1;
    return 0;
}

static const struct row *find_row(const char *word, int *size) {
    for (const struct row *const *family = families; *family; family++)
        for (const struct row *row = *family; row->name; row++)
            if (names(word, row, size) && (row->ranks == ANY_RANKS || (int)row->ranks == ranks)) return row;
    if (rank == 0) fprintf(stderr, "there is no row %s for %d ranks\n", word, ranks);
    MPI_Finalize();
    exit(2);
}

static void run(const char *word) {
    struct work work = {.operations = 1, .cycle = 1, .comm = MPI_COMM_WORLD, .type = MPI_DATATYPE_NULL};
    work.row = find_row(word, &work.size);
    running = word;
    meet();
    if (work.row->prepare) work.row->prepare(&work);
    measure(word, &work, samples, sample_seconds);
    if (work.row->finish) work.row->finish(&work);
    for (int at = 0; at < work.request_count; at++)
        if (work.requests[at] != MPI_REQUEST_NULL) MPI_Request_free(&work.requests[at]);
    if (work.comm != MPI_COMM_WORLD) MPI_Comm_free(&work.comm);
    if (work.type != MPI_DATATYPE_NULL) MPI_Type_free(&work.type);
    release_memory();
    meet();
}

/* Every rank connects, says its number and sleeps until it is sent a row, so that several jobs can take turns. */
static void serve(const char *path) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", path);
    int driver = must(socket(AF_UNIX, SOCK_STREAM, 0), "socket");
    must(connect(driver, (struct sockaddr *)&address, sizeof address), "connect");
    must(dprintf(driver, "%d\n", rank), "write");
    if (rank == 0) {
        must(dup2(driver, STDOUT_FILENO), "dup2");
        print_library();
    }
    FILE *orders = fdopen(driver, "r");
    for (char word[128];; fflush(stdout)) {
        /* Waking must not move a rank from the CPU that its MPI left it on. */
        pin(sched_getcpu());
        int ended = fscanf(orders, "%127s", word) != 1;
        unpin();
        if (ended) return;
        run(word);
        if (rank == 0) puts("done");
    }
}

int run_rows(int argc, char **argv, const struct row *const *all) {
    families = all;
    /* Waking the reader for every line would disturb the next sample. */
    static char output[BUFSIZ];
    setvbuf(stdout, output, _IOFBF, sizeof output);

    const char *driver = NULL;
    int wanted = MPI_THREAD_SINGLE, provided, understood = 1;
    for (int option; (option = getopt(argc, argv, "s:t:c:md:")) != -1;) {
        if (option == 's') understood &= (samples = atoi(optarg)) > 0;
        else if (option == 't') understood &= (sample_seconds = atof(optarg) / 1e3) > 0;
        else if (option == 'c') understood &= sscanf(optarg, "%d,%d", &cpus[0], &cpus[1]) == 2 && cpus[0] != cpus[1];
        else if (option == 'm') wanted = MPI_THREAD_MULTIPLE;
        else if (option == 'd') driver = optarg;
        else understood = 0;
    }
    int first_word = optind;

    MPI_Init_thread(NULL, NULL, wanted, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    if (!understood || (!driver && first_word == argc)) usage();
    if (provided < wanted) fail("the MPI has no MPI_THREAD_MULTIPLE");

    /* After MPI_Init, so that this overrides whatever binding the MPI chose. */
    if (ranks <= 2) pin(cpus[rank]);
    join_ranks();
    if (driver) serve(driver);
    else if (rank == 0) print_library();
    for (int word = first_word; word < argc; word++, fflush(stdout)) run(argv[word]);
    return MPI_Finalize();
}
