/* The files that a folder or a pattern stands for. */
#ifndef IO_LISTING_H
#define IO_LISTING_H

#include "support.h"

/* Starts from zeros. */
typedef struct listing {
    int64_t count, capacity;
    char **paths;
    int64_t skipped; /* files of no known format */
} listing;

/* Whether it is a folder of files, or a pattern with * or ? that is not itself a file's name. */
bool names_many(const char *path);
/* Adds the path, or all that it stands for, with numbers in their order. Hidden files are left out. */
fv_status listing_add(listing *files, const char *path);
void listing_free(listing *files);

/* A file's name without its extension. */
fv_text stem_of(const char *path);

#endif
