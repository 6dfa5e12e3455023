/* Gives a target the standard input, in place of libFuzzer. */
#include "fuzz.h"

#include <stdio.h>

int main(void) {
    static uint8_t data[1 << 16];
    const size_t size = fread(data, 1, sizeof data, stdin);
    expect(size > 0 && feof(stdin));
    return LLVMFuzzerTestOneInput(data, size);
}
