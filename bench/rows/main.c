/* The rows in C. */
#include "../harness/harness.h"

extern const struct row message_rows[], stream_rows[], datatype_rows[], collective_rows[], reduction_rows[],
    creation_rows[], window_rows[], file_rows[], thread_rows[], program_rows[];
extern const struct row flag_floors[], copy_floors[], crowd_floors[], socket_floors[];

int main(int argc, char **argv) {
    static const struct row *const families[] = {
        message_rows,  stream_rows, datatype_rows, collective_rows, reduction_rows,
        creation_rows, window_rows, file_rows,     thread_rows,     program_rows,
        flag_floors,   copy_floors, crowd_floors,  socket_floors,   NULL,
    };
    return run_rows(argc, argv, families);
}
