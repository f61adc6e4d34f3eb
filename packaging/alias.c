/* Stands for a link to `candor` in a wheel, which can hold no links: runs the `candor` beside it, under this one's name. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    char path[PATH_MAX + sizeof "candor"];
    if (realpath("/proc/self/exe", path)) {
        strcpy(strrchr(path, '/') + 1, "candor");
        execv(path, argv);
    }
    perror("candor: cannot run the command `candor` that was installed beside this one");
    return 127;
}
