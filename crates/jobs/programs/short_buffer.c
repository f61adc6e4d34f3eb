/* Sends more than its buffer holds, for Valgrind to find. */
#include "check.h"

int main(void) {
    start();
    char *out = malloc(KIB), in[KIB + 8];
    fill(out, KIB, 0);
    MPI_Sendrecv(out, sizeof in, MPI_BYTE, right, 0, in, sizeof in, MPI_BYTE, left, 0, WORLD, MPI_STATUS_IGNORE);
    free(out);
    return finish();
}
