/* Info objects, which also work before MPI_Init. */
#include "check.h"

static void check_value(MPI_Info info, const char *key, const char *expected) {
    char value[MPI_MAX_INFO_VAL + 1] = "";
    int length = sizeof value;
    CHECK_EQ(GET(int, MPI_Info_get_string, info, key, &length, value), expected != NULL);
    if (!expected) return;
    CHECK(strcmp(value, expected) == 0);
    CHECK_EQ(length, strlen(expected) + 1);
    CHECK(GET(int, MPI_Info_get_valuelen, info, key, &length));
    CHECK_EQ(length, strlen(expected));
}

static void keys_keep_their_order(void) {
    static const char *const keys[] = {"zebra", "apple", "Apple"};
    MPI_Info info;
    MPI_Info_create(&info);
    EACH(key, keys) MPI_Info_set(info, *key, "first");
    MPI_Info_set(info, "zebra", "second");
    MPI_Info copy = GET(MPI_Info, MPI_Info_dup, info);
    MPI_Info_delete(info, "apple");
    CHECK_EQ(GET(int, MPI_Info_get_nkeys, info), 2);
    check_value(info, "apple", NULL);
    MPI_Info_free(&info);
    CHECK(info == MPI_INFO_NULL);

    CHECK_EQ(GET(int, MPI_Info_get_nkeys, copy), 3);
    for (int i = 0; i < 3; i++) {
        char key[MPI_MAX_INFO_KEY + 1];
        MPI_Info_get_nthkey(copy, i, key);
        CHECK(strcmp(key, keys[i]) == 0);
        check_value(copy, key, i ? "first" : "second");
    }
    MPI_Info_free(&copy);
}

static void values_are_cut_to_the_buffer(void) {
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "key", "0123456789");
    char value[11] = "xxxxxxx";
    int length = 0;
    CHECK(GET(int, MPI_Info_get_string, info, "key", &length, value) && length == 11 && value[0] == 'x');
    length = 4;
    CHECK(GET(int, MPI_Info_get_string, info, "key", &length, value) && length == 11);
    CHECK(memcmp(value, "012\0xxx", 8) == 0);
    CHECK(GET(int, MPI_Info_get, info, "key", 10, value));
    CHECK(strcmp(value, "0123456789") == 0);
    MPI_Info_free(&info);
}

static MPI_Info early_environment;

static MPI_Info environment(void) {
    return GET(MPI_Info, MPI_Info_create_env, 3, (char *[]){"solve", "-n", "2"});
}

static void starting_does_not_change_a_created_environment(void) {
    MPI_Info late = environment();
    CHECK_EQ(GET(int, MPI_Info_get_nkeys, late), GET(int, MPI_Info_get_nkeys, early_environment));
    check_value(late, "command", "solve");
    check_value(late, "argv", "-n 2");
    check_value(MPI_INFO_ENV, "thread_level", "MPI_THREAD_SINGLE");
}

static void a_long_command_line_is_cut(void) {
    static char word[20 * MPI_MAX_INFO_VAL];
    memset(word, 'x', sizeof word - 1);
    MPI_Info info = GET(MPI_Info, MPI_Info_create_env, 2, (char *[]){"solve", word});
    int length;
    CHECK(GET(int, MPI_Info_get_valuelen, info, "argv", &length));
    CHECK_EQ(length, MPI_MAX_INFO_VAL);
}

static bool says(MPI_Info info, const char *key, const char *expected) {
    char value[20];
    return GET(int, MPI_Info_get_string, info, key, INTS(sizeof value), value) && !strcmp(value, expected);
}

static void the_abi_describes_itself(void) {
    MPI_Info c, fortran;
    MPI_Abi_get_info(&c);
    MPI_Abi_get_fortran_info(&fortran);
    CHECK(says(c, "mpi_offset_size", "8") && says(fortran, "mpi_logical_size", "4"));
    CHECK(says(fortran, "mpi_double_complex_supported", "true"));
    int16_t values[3] = {-1, -1, -1};
    CHECK(GET(int, MPI_Abi_get_fortran_booleans, 2, &values[0], &values[1]));
    CHECK(values[0] == 1 && values[1] == 0 && values[2] == -1);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    CHECK_EQ(class_of(MPI_Abi_set_fortran_info(fortran)), MPI_ERR_ABI);
}

int main(void) {
    keys_keep_their_order();
    early_environment = environment();
    start();
    RUN(starting_does_not_change_a_created_environment);
    RUN(keys_keep_their_order);
    RUN(values_are_cut_to_the_buffer);
    RUN(a_long_command_line_is_cut);
    RUN(the_abi_describes_itself);
    return finish();
}
