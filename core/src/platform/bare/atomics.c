/* The compiler calls these where a core has no atomic operations on 64 bits. With one thread, plain ones serve. They
 * are weak, so that an RTOS can bring its own. */
#include <stdint.h>

#define IN_PLACE_OF(name) __asm__(name) __attribute__((weak))

uint64_t fv_load_wide(const volatile uint64_t *value, int order) IN_PLACE_OF("__atomic_load_8");
uint64_t fv_add_wide(volatile uint64_t *value, uint64_t term, int order) IN_PLACE_OF("__atomic_fetch_add_8");

uint64_t fv_load_wide(const volatile uint64_t *value, int order) {
    (void)order;
    return *value;
}

uint64_t fv_add_wide(volatile uint64_t *value, uint64_t term, int order) {
    (void)order;
    return (*value += term) - term;
}
