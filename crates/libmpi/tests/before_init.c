/* Calls that need no MPI_Init. It ends with a fatal error, whose report the test reads. */
#include <assert.h>
#include <mpi.h>
#include <string.h>

static void info_objects(void) {
    char text[MPI_MAX_INFO_VAL + 1], *words[] = {"solver", "-n", "4"};
    int length = 3, flag, keys;
    MPI_Info info, copy;

    MPI_Info_create(&info);
    MPI_Info_set(info, "colour", "red");
    MPI_Info_set(info, "shape", "round");
    MPI_Info_set(info, "colour", "green");
    MPI_Info_dup(MPI_Info_f2c(MPI_Info_c2f(info)), &copy);
    MPI_Info_delete(info, "colour");
    MPI_Info_get_nkeys(info, &keys);
    assert(keys == 1);
    MPI_Info_get_string(copy, "colour", &length, text, &flag);
    assert(flag && length == 6 && !strcmp(text, "gr"));
    MPI_Info_get_nthkey(copy, 1, text);
    assert(!strcmp(text, "shape"));
    MPI_Info_free(&info);
    assert(info == MPI_INFO_NULL);

    MPI_Info_create_env(3, words, &info);
    MPI_Info_get(info, "argv", MPI_MAX_INFO_VAL, text, &flag);
    assert(flag && !strcmp(text, "-n 4"));
}

static void added_errors(void) {
    char text[MPI_MAX_ERROR_STRING];
    int added, code, found, length;

    MPI_Add_error_class(&added);
    MPI_Add_error_code(added, &code);
    MPI_Add_error_string(code, "no convergence");
    MPI_Error_class(code, &found);
    MPI_Error_string(code, text, &length);
    assert(added > MPI_ERR_LASTCODE && found == added && length == 14 && !strcmp(text, "no convergence"));
    MPI_Remove_error_string(code);
    MPI_Remove_error_code(code);
    MPI_Remove_error_class(added);
    MPI_Error_class(code, &found);
    assert(found == MPI_ERR_UNKNOWN);
}

static void aligned_memory(void) {
    MPI_Info info;
    MPI_Aint address;
    void *memory;

    MPI_Info_create(&info);
    MPI_Info_set(info, "mpi_minimum_memory_alignment", "65536");
    MPI_Alloc_mem(10, info, &memory);
    MPI_Get_address(memory, &address);
    assert(address != 0 && address % 65536 == 0);
    MPI_Free_mem(memory);
}

static void statuses(void) {
    MPI_Status status = {0}, copy;
    MPI_Fint fortran[MPI_F_STATUS_SIZE];
    int cancelled;

    MPI_Status_set_tag(&status, 7);
    MPI_Status_set_cancelled(&status, 1);
    MPI_Status_c2f(&status, fortran);
    MPI_Status_f2c(fortran, &copy);
    MPI_Test_cancelled(&copy, &cancelled);
    assert(cancelled && fortran[MPI_F_TAG] == 7 && copy.MPI_TAG == 7);
}

int main(void) {
    char key[MPI_MAX_INFO_KEY + 1];

    info_objects();
    added_errors();
    aligned_memory();
    statuses();
    MPI_Info_get_nthkey(MPI_INFO_ENV, -1, key);
    return 0;
}
