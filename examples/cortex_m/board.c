/* The least start-up code for QEMU's MPS2 boards. Output and the exit status reach the host by semihosting. */
#include <stdint.h>
#include <stdlib.h>

extern char stack_top[];
void start_c_library(void) __asm__("_start");

static void reset(void) {
#ifdef __ARM_FP
    *(volatile uint32_t *)0xE000ED88 |= 0xFU << 20; /* access to the floating-point unit */
    __asm__ volatile("dsb\n\tisb");
#endif
    start_c_library();
}

static void fault(void) { _Exit(EXIT_FAILURE); }

__attribute__((section(".vectors"), used)) static const struct {
    void *stack;
    void (*handlers[3])(void);
} vectors = {stack_top, {reset, fault, fault}};
