/* Ordinary traffic, before and after the process does what its argument names. The tests run it in bad places too. */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "files.h"

enum { LONG = 2 * MIB };

/* The last rank comes late, so that the others sleep. */
static void traffic(void) {
    if (rank == size - 1)
        for (double end = MPI_Wtime() + 0.05; MPI_Wtime() < end;) usleep(1000);
    char *out = filled(LONG, rank), *in = zeroed(LONG, 1), *shared;
    MPI_Sendrecv(out, LONG, MPI_BYTE, right, 0, in, LONG, MPI_BYTE, left, 0, WORLD, MPI_STATUS_IGNORE);
    CHECK_FILLED(in, LONG, left);
    /* While a sender stays away, its receiver tries to read the message. */
    memset(in, 0, LONG);
    MPI_Request send = GET(MPI_Request, MPI_Isend, out, LONG, MPI_BYTE, right, 0, WORLD);
    if (rank == 0) usleep(20000);
    MPI_Recv(in, LONG, MPI_BYTE, left, 0, WORLD, MPI_STATUS_IGNORE);
    await(send);
    CHECK_FILLED(in, LONG, left);
    for (int round = 0, sum; round < ROUNDS; round++) {
        MPI_Allreduce(&round, &sum, 1, MPI_INT, MPI_SUM, WORLD);
        CHECK_EQ(sum, round * size);
    }
    MPI_Win window = GET(MPI_Win, MPI_Win_allocate, LONG, 1, MPI_INFO_NULL, WORLD, &shared);
    MPI_Win_fence(0, window);
    MPI_Put(out, LONG, MPI_BYTE, right, 0, LONG, MPI_BYTE, window);
    MPI_Win_fence(0, window);
    CHECK_FILLED(shared, LONG, left);
    MPI_Win_free(&window);
    free(out), free(in);
}

static int inherited_at_start;

/* How many descriptors of the kinds that MPI opens reach a program that this one runs. */
static int count_inherited(void) {
    int count;
    FILE *counter = popen("ls -l /proc/self/fd | grep -cE 'socket|memfd|anon_inode'", "r");
    CHECK_EQ(fscanf(counter, "%d", &count), 1);
    pclose(counter);
    return count;
}

/* Each child comes while a message is under way. The last outlives MPI in its parent, and holds what it inherited. */
static void children(void) {
    char *out = filled(LONG, rank), *in = zeroed(LONG, 1);
    MPI_Request requests[2];
    MPI_Irecv(in, LONG, MPI_BYTE, left, 0, WORLD, &requests[0]);
    MPI_Isend(out, LONG, MPI_BYTE, right, 0, WORLD, &requests[1]);
    int status, lifeline[2];
    pid_t child = fork();
    if (child == 0) memset(out, 0, LONG), memset(in, 0, LONG), exit(3);
    CHECK(wait(&status) == child && WEXITSTATUS(status) == 3);
    /* A child has its parent's exit handlers, and mpi4py's finalizes. */
    if ((child = fork()) == 0) MPI_Finalize(), MPI_Finalized(&status), exit(!status);
    CHECK(wait(&status) == child && status == 0);
    CHECK_EQ(WEXITSTATUS(system("exit 4")), 4);
    CHECK_EQ(count_inherited(), inherited_at_start - 1); /* The launcher's socket is no longer passed on. */
    CHECK_EQ(pipe(lifeline), 0);
    if (fork() == 0) close(lifeline[1]), exit(read(lifeline[0], in, 1));
    await(requests[0]), await(requests[1]);
    CHECK_FILLED(in, LONG, left);
}

static void on_alarm(int signal) { (void)signal; }

/* Without SA_RESTART, each alarm interrupts whatever system call is under way. */
static void set_alarms(long microseconds) {
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_alarm}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, microseconds}, {0, microseconds}}, NULL);
}

/* As a container's filter does, for every thread. */
static void filter_reading_other_processes(unsigned action) {
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_readv, 2, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_writev, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET | BPF_K, action),
    };
    CHECK_EQ(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
    struct sock_fprog filter = {LENGTH(rules), rules};
    CHECK_EQ(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &filter), 0);
}

/* Writes a megabyte in pieces so short that they go through a mapping, and gives the class of the error. */
static int write_finely(const char *name) {
    int count = MIB / sizeof(int) / size, *values = zeroed(count, sizeof(int)), *back = zeroed(count, sizeof(int));
    MPI_File file = open_with(name, SCRATCH, "");
    deal(file, 1);
    fill(values, count * sizeof(int), rank);
    int error = class_of(MPI_File_write(file, values, count, MPI_INT, MPI_STATUS_IGNORE));
    if (error == MPI_SUCCESS) {
        MPI_File_read_at(file, 0, back, count, MPI_INT, MPI_STATUS_IGNORE);
        CHECK_FILLED(back, count * sizeof(int), rank);
    }
    MPI_File_close(&file);
    free(values), free(back);
    return error;
}

/* No socket or file has taken the number of a standard stream that was closed. */
static void stray_output(void) {
    MPI_File file = open_with("scratch", SCRATCH, "");
    for (int stream = 0; stream <= 2; stream++) CHECK(write(stream, "stray", 5) == 5 || errno == EBADF);
    MPI_Barrier(WORLD);
    CHECK_EQ(GET(MPI_Offset, MPI_File_get_size, file), 0);
    MPI_File_close(&file);
}

int main(int count, char **arguments) {
    const char *deed = count > 1 ? arguments[1] : "";
    if (strcmp(deed, "alarms") == 0) set_alarms(200);
    if (strcmp(deed, "children") == 0) inherited_at_start = count_inherited();
    start();
    RUN(traffic);
    if (strcmp(deed, "children") == 0) RUN(children);
    if (strcmp(deed, "deny") == 0) filter_reading_other_processes(SECCOMP_RET_ERRNO | EPERM);
    if (strcmp(deed, "forbid") == 0) filter_reading_other_processes(SECCOMP_RET_KILL_PROCESS);
    if (strcmp(deed, "hide") == 0) CHECK_EQ(prctl(PR_SET_DUMPABLE, 0), 0);
    if (strcmp(deed, "deny") == 0 || strcmp(deed, "forbid") == 0) CHECK_EQ(write_finely("scratch"), MPI_SUCCESS);
    if (strcmp(deed, "overfill") == 0) CHECK_EQ(write_finely(arguments[2]), MPI_ERR_NO_SPACE);
    if (strcmp(deed, "stray") == 0) RUN(stray_output);
    if (strcmp(deed, "spawn") == 0)
        GET(int, MPI_Comm_spawn, arguments[0], MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, WORLD, &(MPI_Comm){0});
    if (strcmp(deed, "run") == 0) CHECK_EQ(system(arguments[2]), 0);
    RUN(traffic);
    MPI_Finalize();
    set_alarms(0);
    printf("rank %d passed\n", rank);
}
