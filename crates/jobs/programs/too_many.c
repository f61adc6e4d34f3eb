/* The object past the limit is refused, and the program can go on. */
#include "check.h"

enum { LIMIT = 1 << 24 };

int main(void) {
    start();
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Group last, refused;
    for (int i = 0; i < LIMIT; i++) CHECK_EQ(MPI_Comm_group(WORLD, &last), MPI_SUCCESS);
    char text[MPI_MAX_ERROR_STRING];
    MPI_Error_string(MPI_Comm_group(WORLD, &refused), text, INTS(0));
    describe("%.150s", text);
    CHECK(strstr(text, "too many groups"));
    MPI_Group_free(&last);
    CHECK_EQ(MPI_Comm_group(WORLD, &last), MPI_SUCCESS);
    return finish();
}
