/* Anonymous pages, for the tests that put a guard after an array. */
#pragma once

#include <stddef.h>

enum { PROT_NONE = 0, PROT_READ = 1, PROT_WRITE = 2, MAP_PRIVATE = 0, MAP_ANONYMOUS = 0 };
#define MAP_FAILED NULL

int getpagesize(void);
void *mmap(void *address, size_t bytes, int protection, int flags, int descriptor, int offset);
int mprotect(void *address, size_t bytes, int protection);
int munmap(void *address, size_t bytes);
