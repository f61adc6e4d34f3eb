/* Standard sends of up to 64 KiB complete before any receive is posted. */
#include "check.h"

static void everyone_sends_then_receives(void) {
    static const int sizes[] = {0, 8, 4 * KIB, 16 * KIB + 1, 64 * KIB - 1, 64 * KIB};
    static uint8_t data[64 * KIB];
    EACH(bytes, sizes) {
        describe("%d bytes", *bytes);
        for (int round = 0; round < ROUNDS; round++) {
            fill(data, *bytes, rank + round);
            for (int peer = 0; peer < size; peer++) MPI_Send(data, *bytes, MPI_BYTE, peer, 0, WORLD);
        }
        for (int round = 0; round < ROUNDS; round++)
            for (int peer = 0; peer < size; peer++) {
                MPI_Recv(data, *bytes, MPI_BYTE, peer, 0, WORLD, MPI_STATUS_IGNORE);
                CHECK_FILLED(data, *bytes, peer + round);
            }
    }
}

int main(void) {
    start();
    RUN(everyone_sends_then_receives);
    return finish();
}
