/* Warms a row up, and takes its samples. */
#include "harness.h"

#include <stdio.h>

/* In samples. Warming up for longer changes little. */
enum { LONGEST_WARM_UP = 25 };

/* Every rank gets the same time, so all take the same decisions from it. */
static double time_steps(struct work *work, long steps) {
    static uint64_t turn;
    const struct row *row = work->row;
    meet();
    double start = now();
    for (long step = 0; step < steps; step++) row->step(work, ++turn);
    if (row->conclude) row->conclude(work);
    return span(start, now());
}

static double hop_of_two(void) { return ranks == 2 ? hop() : 0; }

/* Goes on while the MPI touches new memory, as on its first lap of a ring. Returns how many steps fill a sample. */
static long warm_up(struct work *work, double sample_seconds) {
    /* The first step may set up what the others use, so its time says nothing about them. */
    double warming = time_steps(work, 1);
    long steps = 1, done = 1;
    while (warming < LONGEST_WARM_UP * sample_seconds) {
        long faults = page_faults();
        double seconds = time_steps(work, steps);
        warming += seconds;
        done += steps;
        if (seconds < sample_seconds / 2) steps *= seconds < sample_seconds / 8 ? 8 : 2;
        else if (done >= 2 * work->cycle && page_faults() == faults) return steps;
    }
    return steps;
}

void measure(const char *word, struct work *work, int samples, double sample_seconds) {
    if (work->row->weigh) {
        double weight = work->row->weigh(work);
        if (rank == 0) printf("%-24s %12.4f KiB\n", word, weight);
        return;
    }
    long steps = warm_up(work, sample_seconds);
    double sampling = 0, before = hop_of_two();
    /* An MPI so slow that one step outlasts a sample gets fewer samples, not more time. */
    for (int taken = 0; taken < samples && sampling < 4 * samples * sample_seconds;) {
        double seconds = time_steps(work, steps), after = hop_of_two();
        if (seconds < sample_seconds / 4) {
            /* Something held up the warm-up. */
            steps *= 4;
        } else {
            taken++;
            sampling += seconds;
            if (rank == 0) {
                printf("%-24s %12.4f us", word, seconds / steps / work->operations * 1e6);
                if (ranks == 2) printf("   hop %.4f %.4f", before * 1e6, after * 1e6);
                putchar('\n');
            }
        }
        before = after;
    }
}
