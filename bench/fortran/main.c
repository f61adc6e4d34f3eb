/* Runs the rows of rows.F90. */
#include "../harness/harness.h"

void add_fortran_rows(void);

int main(int argc, char **argv) {
    add_fortran_rows();
    return run_added_rows(argc, argv);
}
