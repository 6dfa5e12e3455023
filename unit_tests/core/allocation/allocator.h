/* Stands between the whole process and the C library's allocator, to count allocations and to fail one. */
#ifndef TEST_ALLOCATOR_H
#define TEST_ALLOCATOR_H

#include <stdatomic.h>

extern atomic_long allocations, live_allocations;
/* The allocation with this number fails. */
extern atomic_long failing_allocation;

#endif
