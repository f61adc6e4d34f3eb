/* What messages cost over an emulated RDMA device, with any MPI. With more than two ranks, only their memory. */
#define _GNU_SOURCE
#include <dirent.h>
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>
#include <x86intrin.h>

#define WORLD MPI_COMM_WORLD
enum { MIB = 1 << 20, WINDOW = 64, SAMPLES = 5, TRAP_FLAG = 1 << 8 };

static int rank, size;
static char *data;

/* The number after `label` in a file. */
static long number_in(const char *path, const char *label) {
    char text[4096] = "";
    FILE *file = fopen(path, "r");
    if (!file || fread(text, 1, sizeof text - 1, file) == 0 || !strstr(text, label)) MPI_Abort(WORLD, 1);
    fclose(file);
    return atol(strstr(text, label) + strlen(label));
}

static int ascending(const void *a, const void *b) { return (*(double *)a > *(double *)b) - (*(double *)a < *(double *)b); }

static double median(double samples[SAMPLES]) {
    qsort(samples, SAMPLES, sizeof *samples, ascending);
    return samples[SAMPLES / 2];
}

static long packets(void) {
    return number_in("/sys/class/net/eth0/statistics/tx_packets", "") +
           number_in("/sys/class/net/eth0/statistics/rx_packets", "");
}

/* Rank 0 sends `window` messages, and rank 1 answers with 8 bytes. */
static void round_trip(int window, int bytes) {
    MPI_Request requests[WINDOW];
    for (int i = 0; i < window; i++) {
        if (rank == 0) MPI_Isend(data + i * bytes, bytes, MPI_BYTE, 1, 0, WORLD, &requests[i]);
        else MPI_Irecv(data + i * bytes, bytes, MPI_BYTE, 0, 0, WORLD, &requests[i]);
    }
    MPI_Waitall(window, requests, MPI_STATUSES_IGNORE);
    if (rank == 0) MPI_Recv(data, 8, MPI_BYTE, 1, 0, WORLD, MPI_STATUS_IGNORE);
    else MPI_Send(data, 8, MPI_BYTE, 0, 0, WORLD);
}

static void time_row(const char *name, int trips, int window, int bytes) {
    double times[SAMPLES], messages = trips * (window == 1 ? 2 : window);
    for (int trip = 0; trip < trips; trip++) round_trip(window, bytes);
    long before = packets();
    for (int sample = 0; sample < SAMPLES; sample++) {
        double start = MPI_Wtime();
        for (int trip = 0; trip < trips; trip++) round_trip(window, bytes);
        times[sample] = (MPI_Wtime() - start) / messages;
    }
    double each = (packets() - before) / messages / SAMPLES;
    if (rank == 0) printf("%s: %.1f us and %.2f packets a message\n", name, 1e6 * median(times), each);
}

static void times(void) {
    time_row("latency, 8 bytes", 100, 1, 8);
    time_row("rate, 8 bytes", 5, WINDOW, 8);
    time_row("bandwidth, 64 KiB", 1, 32, 64 << 10);
    time_row("bandwidth, 1 MiB", 1, 4, MIB);
}

/* Stops the library's threads until the result is killed, so that this one does all the work. */
static pid_t stop_other_threads(void) {
    pid_t self = getpid(), child;
    DIR *threads = opendir("/proc/self/task");
    if ((child = fork()) != 0) return closedir(threads), sleep(1), child;
    for (struct dirent *entry; (entry = readdir(threads));) {
        pid_t thread = atoi(entry->d_name);
        if (thread != 0 && thread != self && ptrace(PTRACE_SEIZE, thread, 0, 0) == 0) ptrace(PTRACE_INTERRUPT, thread, 0, 0);
    }
    for (;;) pause();
}

static volatile long steps;

static void count_step(int signal) { steps++; }

/* The CPU traps after each instruction outside the kernel. A message has arrived before it is received. */
static void instructions(void) {
    double counts[2][SAMPLES];
    for (int trip = 0; trip < 100; trip++) round_trip(1, 8);
    signal(SIGTRAP, count_step);
    pid_t tracer = stop_other_threads();
    for (int turn = 0; turn < 2 * SAMPLES; turn++) {
        int is_sender = turn % 2 == rank;
        MPI_Barrier(WORLD);
        usleep(is_sender ? 50000 : 400000);
        steps = 0;
        __writeeflags(__readeflags() | TRAP_FLAG);
        if (is_sender) MPI_Send(data, 8, MPI_BYTE, !rank, 0, WORLD);
        else MPI_Recv(data, 8, MPI_BYTE, !rank, 0, WORLD, MPI_STATUS_IGNORE);
        __writeeflags(__readeflags() & ~TRAP_FLAG);
        counts[is_sender][turn / 2] = steps;
        if (is_sender) usleep(500000);
    }
    kill(tracer, SIGKILL), waitpid(tracer, NULL, 0);
    if (rank == 0) printf("instructions, 8 bytes: %.0f to send, %.0f to receive\n", median(counts[1]), median(counts[0]));
}

/* After each rank has talked with its neighbours on a ring. */
static void pinned(void) {
    for (int step = 0; step < 20; step++)
        MPI_Sendrecv_replace(data, 8, MPI_BYTE, (rank + 1) % size, 0, (rank + size - 1) % size, 0, WORLD,
                             MPI_STATUS_IGNORE);
    long own = number_in("/proc/self/status", "VmPin:"), most;
    MPI_Reduce(&own, &most, 1, MPI_LONG, MPI_MAX, 0, WORLD);
    if (rank == 0) printf("registered, %d ranks: at most %ld KiB a rank\n", size, most);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    setlinebuf(stdout);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    data = calloc(4, MIB);
    pinned();
    if (size == 2) times(), instructions();
    /* Some MPIs never finalize over these devices. */
    fflush(stdout);
    if (size == 2) alarm(2);
    return MPI_Finalize();
}
