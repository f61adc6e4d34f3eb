/* Usage: loader LIBRARY. Runs the library's main, so that MPI arrives by dlopen, as it does in Python. */
#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char **argv) {
    void *library = argc == 2 ? dlopen(argv[1], RTLD_NOW | RTLD_LOCAL) : NULL;
    int (*run)(void) = library ? (int (*)(void))dlsym(library, "main") : NULL;
    if (!run) fprintf(stderr, "cannot run the library: %s\n", dlerror());
    return run ? run() : 1;
}
