/* Prints how many instructions the self-test takes in QEMU, where -icount shift=0 makes each a nanosecond. */
#include <stdint.h>
#include <stdio.h>

#undef main
#define BOARD_COUNTER (*(volatile uint32_t *)0x40028018) /* at 25 MHz */

int self_test(void);

int main(void) {
    const uint32_t start = BOARD_COUNTER;
    const int status = self_test();
    printf("%lu thousand instructions\n", (unsigned long)(BOARD_COUNTER - start) / 25);
    return status;
}
