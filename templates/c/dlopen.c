/* Opens a library as Python and Java do: after the program has started, and with every symbol resolved. */
#include <dlfcn.h>
#include <stdio.h>

int main(int count, char **arguments) {
    if (count == 2 && dlopen(arguments[1], RTLD_NOW | RTLD_LOCAL)) {
        return 0;
    }
    fprintf(stderr, "%s\n", count == 2 ? dlerror() : "usage: dlopen LIBRARY");
    return 1;
}
