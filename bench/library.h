#ifndef LIBRARY_H
#define LIBRARY_H

#include <mpi.h>
#include <stdio.h>
#include <string.h>

/* Says which MPI this process really loaded. */
static inline void print_library(void) {
    static char version[MPI_MAX_LIBRARY_VERSION_STRING];
    int length;
    MPI_Get_library_version(version, &length);
    printf("library %.*s\n", (int)strcspn(version, "\n"), version);
    fflush(stdout);
}

#endif
