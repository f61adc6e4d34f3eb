/* Times the rows that are named on the command line, and prints one line for each sample. */
#include "../library.h"
#include "rows.h"

#include <stdarg.h>
#include <stdlib.h>
#include <unistd.h>

/* Seconds. Warming up changes little in a step that takes this long. */
#define TOO_LONG_TO_REPEAT 0.5

int rank, ranks;

static const struct row *const families[] = {message_rows, collective_rows, window_rows, file_rows, floor_rows, socket_rows, NULL};
static const char *running = "bench";
static const double LONGEST_WARM_UP = 0.5;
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

void *allocate(size_t bytes) {
    void *memory;
    if (posix_memalign(&memory, PAGE, bytes ? bytes : 1)) fail("cannot allocate %zu bytes", bytes);
    return memory;
}

void prepare_buffers(struct work *work) {
    work->out = allocate(work->size);
    work->in = allocate(work->size);
}

void prepare_round_trip(struct work *work) {
    prepare_buffers(work);
    work->operations = 2;
}

static _Noreturn void usage(void) {
    if (rank == 0) {
        fputs("usage: rows [-s SAMPLES] [-t MILLISECONDS_A_SAMPLE] [-c CPU,CPU] ROW...\n", stderr);
        for (const struct row *const *family = families; *family; family++)
            for (const struct row *row = *family; row->name; row++)
                fprintf(stderr, "  %s%s%s%s\n", row->name, row->size ? ":" : "", row->size ? row->size : "",
                        row->ranks == TWO_RANKS ? " (two ranks)" : "");
    }
    MPI_Finalize();
    exit(2);
}

static const struct row *find_row(const char *word, int *size) {
    size_t length = strcspn(word, ":");
    for (const struct row *const *family = families; *family; family++)
        for (const struct row *row = *family; row->name; row++) {
            if (strlen(row->name) != length || strncmp(row->name, word, length)) continue;
            char extra;
            int sized = sscanf(word + length, ":%9d%c", size, &extra) == 1 && *size >= 0;
            if ((row->size ? sized : !word[length]) && (row->ranks == ANY_RANKS || ranks == 2)) return row;
        }
    if (rank == 0) fprintf(stderr, "there is no row %s for %d ranks\n", word, ranks);
    usage();
}

/* Every rank gets the same time, so all take the same decisions from it. */
static double time_steps(const struct row *row, struct work *work, long steps) {
    static uint64_t turn;
    meet();
    double start = now();
    for (long step = 0; step < steps; step++) row->step(work, ++turn);
    if (row->conclude) row->conclude(work);
    return span(start, now());
}

static void measure(const struct row *row, struct work *work) {
    long steps = 1, warm_steps = 0;
    int taken = 0;
    double warming = 0, sampling = 0;
    /* An MPI so slow that one step outlasts a sample gets fewer samples, not more time. */
    while (taken < samples && sampling < 2 * samples * sample_seconds) {
        double before = ranks == 2 ? hop() : 0;
        double seconds = time_steps(row, work, steps);
        double after = ranks == 2 ? hop() : 0;
        int brief = seconds < sample_seconds / 2;
        /* A rotating root touches new memory until it has been round. */
        int cold = warming < sample_seconds || (warm_steps < 2 * ranks && warming < LONGEST_WARM_UP);
        if (brief || (cold && seconds < TOO_LONG_TO_REPEAT)) {
            warming += seconds;
            warm_steps += steps;
            if (brief) steps *= seconds < sample_seconds / 8 ? 8 : 2;
            continue;
        }
        taken++;
        sampling += seconds;
        if (rank != 0) continue;
        printf("%-24s %12.4f us", running, seconds / steps / work->operations * 1e6);
        if (ranks == 2) printf("   hop %.4f %.4f", before * 1e6, after * 1e6);
        putchar('\n');
    }
    fflush(stdout);
}

static void run(const char *word) {
    struct work work = {.operations = 1, .win = MPI_WIN_NULL, .type = MPI_DATATYPE_NULL};
    const struct row *row = find_row(word, &work.size);
    running = word;
    if (row->prepare) row->prepare(&work);
    measure(row, &work);
    if (row->finish) row->finish(&work);
    if (work.win != MPI_WIN_NULL) {
        MPI_Win_unlock_all(work.win);
        MPI_Win_free(&work.win);
    }
    if (work.type != MPI_DATATYPE_NULL) MPI_Type_free(&work.type);
    free(work.out);
    free(work.in);
    free(work.requests);
}

int main(int argc, char **argv) {
    /* Waking the launcher for every line would disturb the next sample. */
    setvbuf(stdout, NULL, _IOFBF, BUFSIZ);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);

    int cpus[2] = {0, 1};
    for (int option; (option = getopt(argc, argv, "s:t:c:")) != -1;) {
        if (option == 's' && (samples = atoi(optarg)) > 0) continue;
        if (option == 't' && (sample_seconds = atof(optarg) / 1e3) > 0) continue;
        if (option == 'c' && sscanf(optarg, "%d,%d", &cpus[0], &cpus[1]) == 2 && cpus[0] != cpus[1]) continue;
        usage();
    }
    if (optind == argc) usage();

    /* After MPI_Init, so that this overrides whatever binding the MPI chose. */
    if (ranks == 2) pin(cpus[rank]);
    join_ranks();
    if (rank == 0) print_library();
    for (int word = optind; word < argc; word++) run(argv[word]);
    return MPI_Finalize();
}
