/* What the tests of MPI-IO share. */
#ifndef FILES_H
#define FILES_H

#include "check.h"

#define SCRATCH (MPI_MODE_RDWR | MPI_MODE_CREATE | MPI_MODE_EXCL | MPI_MODE_DELETE_ON_CLOSE)

/* Opens a file with hints given as "key=value key=value". */
static inline MPI_File open_with(const char *name, int amode, const char *hints) {
    MPI_Info info;
    MPI_Info_create(&info);
    char key[64], value[64];
    for (int used; sscanf(hints, " %63[^=]=%63s%n", key, value, &used) == 2; hints += used)
        MPI_Info_set(info, key, value);
    MPI_File file = MPI_FILE_NULL;
    CHECK_EQ(MPI_File_open(WORLD, name, amode, info, &file), MPI_SUCCESS);
    MPI_Info_free(&info);
    return file;
}

/* A new file whose errors end the job. */
static inline MPI_File scratch(const char *hints) {
    MPI_File file = open_with("scratch", SCRATCH, hints);
    MPI_File_set_errhandler(file, MPI_ERRORS_ARE_FATAL);
    return file;
}

static inline int plain_view(MPI_File file, MPI_Datatype type, const char *datarep) {
    return MPI_File_set_view(file, 0, type, type, datarep, MPI_INFO_NULL);
}

/* Deals the file's ints to the ranks, `block` at a time. */
static inline void deal(MPI_File file, int block) {
    MPI_Datatype own = GET(MPI_Datatype, MPI_Type_contiguous, block, MPI_INT);
    MPI_Datatype all =
        committed(GET(MPI_Datatype, MPI_Type_create_resized, own, 0, sizeof(int) * block * size));
    MPI_File_set_view(file, sizeof(int) * block * rank, MPI_INT, all, "native", MPI_INFO_NULL);
    MPI_Type_free(&own);
    MPI_Type_free(&all);
}

static inline int count_of(MPI_Status status, MPI_Datatype type) {
    return GET(int, MPI_Get_count, &status, type);
}

#endif
