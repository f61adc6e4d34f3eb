/* Ordinary mistakes, and correct programs that look like them. The first argument picks one, for four ranks. */
#define _GNU_SOURCE
#include <mpi.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define CASE(name) __attribute__((noinline, optimize("O0"))) static void name(void)

enum { LONG = 1 << 20, PAGE = 4096 };

static int rank, size, value;
static char data[LONG];
static char **words;

static void receive(int source, int tag) {
    MPI_Recv(&value, 1, MPI_INT, source, tag, WORLD, MPI_STATUS_IGNORE);
}

static void send_to_all(void) {
    for (int peer = 0; peer < size; peer++)
        if (peer != rank) MPI_Send(&rank, 1, MPI_INT, peer, 0, WORLD);
}

CASE(compute) {
    for (volatile int step = 0; step < 10000000;) step += 1;
}

/* The test sends standard error to this file. */
static int is_reported(void) {
    struct stat file;
    return stat("errors", &file) == 0 && file.st_size > 0;
}

static void await_report(void) {
    while (!is_reported()) usleep(50000);
}

/* Deadlocks. */

CASE(facing_receives) {
    printf("rank %d got this far", rank);
    if (rank % 3 == 0) MPI_Recv(&value, 1, MPI_INT, 3 - rank, 5, WORLD, MPI_STATUS_IGNORE); /* facing */
}

CASE(ring_of_sends) {
    MPI_Send(data, LONG, MPI_CHAR, (rank + 1) % size, 0, WORLD);
}

CASE(wrong_tag) {
    if (rank == 0) MPI_Send(&value, 1, MPI_INT, 3, 7, WORLD);
    if (rank == 3) MPI_Recv(&value, 1, MPI_INT, 0, 8, WORLD, MPI_STATUS_IGNORE);
}

CASE(wrong_communicator) {
    MPI_Comm copy;
    MPI_Comm_dup(WORLD, &copy);
    MPI_Comm_set_name(copy, "rows");
    if (rank == 0) MPI_Send(&value, 1, MPI_INT, 3, 7, copy);
    if (rank == 3) MPI_Probe(0, 7, WORLD, MPI_STATUS_IGNORE);
}

CASE(skipped_collective) {
    if (rank == 2) receive(0, 0);
    else MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, WORLD);
}

CASE(early_finalize) {
    MPI_Request request;
    if (rank != 3) return;
    MPI_Issend(&value, 1, MPI_INT, 0, 4, WORLD, &request);
    MPI_Waitall(1, &request, (MPI_Status[1]){0});
}

CASE(unposted_window) {
    MPI_Group world, last;
    MPI_Win window;
    MPI_Win_create(data, LONG, 1, MPI_INFO_NULL, WORLD, &window);
    MPI_Comm_group(WORLD, &world);
    MPI_Group_incl(world, 1, (int[]){size - 1}, &last);
    if (rank == 0) MPI_Win_post(last, 0, window);
    if (rank == 0) MPI_Win_wait(window);
    MPI_Win_free(&window);
}

CASE(unready_partition) {
    MPI_Request request;
    if (rank == 0) MPI_Psend_init(data, 2, 1, MPI_CHAR, 3, 9, WORLD, MPI_INFO_NULL, &request);
    else if (rank == 3) MPI_Precv_init(data, 2, 1, MPI_CHAR, 0, 9, WORLD, MPI_INFO_NULL, &request);
    else return;
    MPI_Start(&request);
    if (rank == 0) MPI_Pready(1, request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

CASE(wrong_root) {
    MPI_Bcast(&value, 1, MPI_INT, rank == 3, WORLD);
}

CASE(lone_receive) {
    MPI_Recv(&value, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, MPI_STATUS_IGNORE);
}

/* Deaths. The others wait for the last rank. */

CASE(null_pointer) {
    printf("rank %d got this far\n", rank);
    if (rank == size - 1) *(volatile int *)(size_t)(value + 8) = 1; /* null */
    receive(size - 1, 0);
}

CASE(null_function) {
    if (rank == size - 1) ((void (*)(void))(size_t)value)();
    receive(size - 1, 0);
}

CASE(short_buffer) {
    char *page = mmap(NULL, 2 * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(page + PAGE, PAGE, PROT_NONE);
    if (rank == size - 1) MPI_Send(page, 2 * PAGE, MPI_CHAR, 0, 0, WORLD); /* short */
    receive(size - 1, 1);
}

CASE(recursion) {
    if (rank == size - 1) recursion();
    receive(size - 1, 0);
}

CASE(double_free) {
    char *volatile block = malloc(5000), *volatile after = malloc(5000);
    free(block);
    if (rank == size - 1) free(block);
    free(after);
    receive(size - 1, 0);
}

static void own_handler(int number) {
    _exit(write(STDOUT_FILENO, "own handler\n", 12) > 0 ? 9 : 1);
}

CASE(handled_fault) {
    null_pointer();
}

CASE(killed) {
    MPI_Barrier(WORLD);
    usleep(300000);
    if (rank == size - 1) raise(SIGKILL);
    receive(size - 1, 0);
}

CASE(terminated) {
    MPI_Barrier(WORLD);
    if (rank != 0) receive(0, 0);
    /* Candor leaves the signal alone at first. */
    for (struct sigaction now; sigaction(SIGTERM, NULL, &now) == 0 && now.sa_handler == SIG_DFL;) usleep(50000);
    sleep(1);
    raise(SIGTERM);
}

static void (*earlier_handler)(int);

static void clean_up_and_die(int number) {
    if (earlier_handler != SIG_DFL) return earlier_handler(number);
    signal(number, SIG_DFL);
    raise(number);
}

CASE(dying_handler) {
    earlier_handler = signal(SIGTERM, clean_up_and_die);
    raise(SIGTERM);
}

/* Stalls, all of which end well once they are reported. */

CASE(polling) {
    MPI_Request request;
    int is_done = 0;
    MPI_Isend(data, LONG, MPI_CHAR, (rank + 1) % size, 2, WORLD, &request);
    while (!is_reported()) {
        MPI_Test(&request, &is_done, MPI_STATUS_IGNORE);
        usleep(20000);
    }
    MPI_Recv(malloc(LONG), LONG, MPI_CHAR, (rank + size - 1) % size, 2, WORLD, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

CASE(tight_probing) {
    int has_mail;
    if (rank != 0) return receive(0, 0);
    for (long turn = 0; turn % 1000 != 0 || !is_reported(); turn++) MPI_Iprobe(1, 6, WORLD, &has_mail, MPI_STATUS_IGNORE);
    send_to_all();
}

static void *send_late(void *nothing) {
    await_report();
    send_to_all();
    return nothing;
}

CASE(late_thread) {
    pthread_t thread;
    if (rank == 0) {
        pthread_create(&thread, NULL, send_late, NULL);
        receive(1, 1);
        pthread_join(thread, NULL);
        return;
    }
    receive(0, 0);
    if (rank == 1) MPI_Send(&value, 1, MPI_INT, 0, 1, WORLD);
}

/* A child stops the rank and resumes it, as a debugger would. */
static void stop_until_reported(void) {
    pid_t stopped = getpid(), child = fork();
    if (child == 0) {
        kill(stopped, SIGSTOP);
        await_report();
        kill(stopped, SIGCONT);
        exit(0);
    }
    waitpid(child, NULL, 0);
}

CASE(stopped_rank) {
    if (rank != 0) return receive(0, 0);
    stop_until_reported();
    send_to_all();
}

CASE(knot) {
    if (rank % 3 == 0) receive(3 - rank, 0);
    await_report();
    if (rank == 1) MPI_Abort(WORLD, 5);
    pause();
}

CASE(computing_rank) {
    if (rank != 0) return receive(0, 0);
    while (!is_reported()) compute();
    send_to_all();
}

/* Jobs that spawn two ranks, which run the same case. */

static MPI_Comm parents(void) {
    MPI_Comm comm;
    MPI_Comm_get_parent(&comm);
    return comm;
}

static MPI_Comm other_job(void) {
    MPI_Comm comm = parents();
    if (comm == MPI_COMM_NULL) MPI_Comm_spawn(words[0], words + 1, 2, MPI_INFO_NULL, 0, WORLD, &comm, MPI_ERRCODES_IGNORE);
    return comm;
}

CASE(facing_jobs) {
    if (parents() == MPI_COMM_NULL) other_job();
    MPI_Recv(&value, 1, MPI_INT, 1, 3, other_job(), MPI_STATUS_IGNORE); /* abroad */
}

CASE(sending_jobs) {
    MPI_Send(data, LONG, MPI_CHAR, 0, 0, other_job());
}

CASE(finished_children) {
    MPI_Comm other = other_job();
    if (parents() == MPI_COMM_NULL) MPI_Recv(&value, 1, MPI_INT, 1, 3, other, MPI_STATUS_IGNORE);
}

CASE(polling_for_children) {
    MPI_Comm other = other_job();
    if (parents() != MPI_COMM_NULL) MPI_Recv(&value, 1, MPI_INT, 0, 0, other, MPI_STATUS_IGNORE);
    if (parents() != MPI_COMM_NULL) return;
    for (int found; !is_reported(); usleep(1000)) MPI_Iprobe(0, 0, other, &found, MPI_STATUS_IGNORE);
    for (int child = 0; child < 2 && rank == 0; child++) MPI_Send(&value, 1, MPI_INT, child, 0, other);
}

/* Each job in turn sleeps while the other stands still. */
CASE(jobs_that_take_turns) {
    MPI_Comm other = other_job();
    for (int turn = 0; turn < 3; turn++) {
        if (rank == 1 && (turn == 1) == (parents() == MPI_COMM_NULL)) sleep(2);
        MPI_Barrier(other);
    }
}

/* Healthy jobs, of which nothing is to be said. */

CASE(slow_ranks) {
    for (int slow = 0; slow < 2; slow++) {
        if (rank == slow && slow == 0) sleep(3);
        for (double start = MPI_Wtime(); rank == slow && slow == 1 && MPI_Wtime() - start < 2;) compute();
        MPI_Barrier(WORLD);
    }
}

CASE(long_message) {
    if (rank == 0) MPI_Send(data, LONG / 2, MPI_CHAR, 3, 0, WORLD);
    if (rank == 3) MPI_Recv(data, LONG / 2, MPI_CHAR, 0, 0, WORLD, MPI_STATUS_IGNORE);
}

CASE(late_sender) {
    if (rank != 2) return receive(2, 0);
    sleep(1);
    send_to_all();
}

CASE(work_after_finalize) {
    MPI_Finalize();
    if (rank == 0) sleep(3);
    if (rank == 0) puts("worked on");
    exit(0);
}

CASE(late_session) {
    MPI_Session session;
    MPI_Group all;
    MPI_Comm comm;
    if (rank != 0) MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Finalize();
    if (rank == 0 && sleep(3) == 0) MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &all);
    MPI_Comm_create_from_group(all, "late", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Barrier(comm);
    MPI_Comm_free(&comm);
    exit(MPI_Session_finalize(&session));
}

CASE(dying_children) {
    for (int crashes = 0; crashes < 2; crashes++) {
        pid_t child = fork();
        if (child == 0 && crashes) *(volatile int *)(size_t)value = 1;
        if (child == 0) exit(3);
        waitpid(child, NULL, 0);
    }
    sleep(2);
}

static volatile sig_atomic_t has_checkpointed;

static void checkpoint(int number) {
    has_checkpointed = 1;
    if (earlier_handler != SIG_DFL) earlier_handler(number);
}

CASE(chained_handler) {
    earlier_handler = signal(SIGTERM, checkpoint);
    raise(SIGTERM);
    if (!has_checkpointed) exit(1);
}

/* Waits until the file "go" exists, for whoever looks at the job from outside. */
CASE(until_told) {
    if (rank != 0) return receive(0, 0);
    while (access("go", F_OK) != 0) usleep(10000);
    send_to_all();
}

/* Its unwind table is wrong while it loops, so to walk the stack from there faults. */
void spin_in_assembly(long turns);
#ifdef __x86_64__
__asm__(".text; spin_in_assembly: .cfi_startproc; pushq $1000; 1: dec %rdi; jnz 1b; pop %rax; ret; .cfi_endproc");
#else
void spin_in_assembly(long turns) {
    compute();
}
#endif

CASE(spin_until_told) {
    while (rank == 0 && access("go", F_OK) != 0) spin_in_assembly(100000000);
    until_told();
}

CASE(compute_until_told) {
    while (rank == 0 && access("go", F_OK) != 0) compute();
    until_told();
}

CASE(barrier_when_told) {
    MPI_Barrier(WORLD);
    until_told();
    MPI_Barrier(WORLD);
}

int main(int argc, char **argv) {
#define ROW(name) {#name, name}
    const struct {
        const char *name;
        void (*run)(void);
    } cases[] = {
        ROW(facing_receives), ROW(ring_of_sends), ROW(wrong_tag), ROW(wrong_communicator), ROW(skipped_collective),
        ROW(early_finalize), ROW(unposted_window), ROW(unready_partition), ROW(wrong_root), ROW(lone_receive),
        ROW(null_pointer), ROW(null_function), ROW(short_buffer), ROW(recursion), ROW(double_free),
        ROW(handled_fault), ROW(killed), ROW(terminated), ROW(polling), ROW(tight_probing), ROW(late_thread),
        ROW(stopped_rank), ROW(knot), ROW(computing_rank), ROW(slow_ranks), ROW(late_sender),
        ROW(work_after_finalize), ROW(late_session), ROW(dying_children), ROW(chained_handler), ROW(until_told),
        ROW(spin_until_told), ROW(compute_until_told), ROW(barrier_when_told), ROW(facing_jobs),
        ROW(finished_children), ROW(jobs_that_take_turns), ROW(polling_for_children), ROW(long_message),
        ROW(sending_jobs), ROW(dying_handler),
    };
    int provided;
    words = argv;
    if (strcmp(argv[1], "handled_fault") == 0) signal(SIGSEGV, own_handler);
    MPI_Init_thread(&argc, &argv, strcmp(argv[1], "late_thread") ? MPI_THREAD_SINGLE : MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    for (size_t index = 0; index < sizeof cases / sizeof *cases; index++) {
        if (strcmp(argv[1], cases[index].name) != 0) continue;
        cases[index].run();
        return MPI_Finalize();
    }
    return 2;
}
