/* Usage: faults FAULT SIZE. Commits a fault, for the checked build to report. */
#include <stdlib.h>
#include <string.h>

int main(int count, char **arguments) {
    static _Alignas(64) char elsewhere[128];
    if (count != 3) return 2;
    size_t size = strtoul(arguments[2], NULL, 10);
    char *volatile block = malloc(size);
    if (strcmp(arguments[1], "double free") == 0) free(block);
    if (strcmp(arguments[1], "misaligned pointer") == 0) block += 16;
    if (strcmp(arguments[1], "foreign pointer") == 0) block = elsewhere + 64;
    free(block);
    if (strcmp(arguments[1], "write after free") == 0) {
        block[0] = 1;
        for (int i = 0; i < 100000; i++) block = malloc(size);
    }
    return 0;
}
