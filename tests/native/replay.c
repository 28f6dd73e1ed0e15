/* Replays the fuzzer's inputs without libFuzzer. Prints each one's hash, then the kernels that ran. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "fuzz_scanner.h"

int main(int count, char **paths) {
    static uint8_t input[1 << 20];
    for (int i = 1; i < count; i++) {
        FILE *file = fopen(paths[i], "rb");
        if (!file) return EXIT_FAILURE;
        printf("%016" PRIx64 "\n", check_input(input, fread(input, 1, sizeof input, file)));
        fclose(file);
    }
    for (size_t i = 0; kernel_at(i); i++) printf("%s\n", kernel_at(i)->name);
    return EXIT_SUCCESS;
}
