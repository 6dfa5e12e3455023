/* Text that grows, and the numbers and names in the metadata of files. */
#ifndef FORMATS_TEXT_H
#define FORMATS_TEXT_H

#include <fovea/description.h>

/* Starts zeroed; free its data. Running out of memory is remembered, so that only the end need check. */
typedef struct text {
    char *data; /* NULL while it is empty, and otherwise with a zero after the last byte */
    size_t size, capacity;
    bool failed;
} text;

void text_append(text *self, const void *bytes, size_t size);
void text_print(text *self, const char *format, ...) FV_PRINTF(2, 3);
fv_status text_status(const text *self);
/* Moves it into the metadata, unless it is empty. */
fv_status text_store(text *self, fv_description *description, const char *key);

/* Leaves NULL if there is no such file. Free the content even after a failure. */
fv_status read_text_file(const char *path, char **content);

/* Both ignore the locale. The digits read back as the same number. What is NULL or no number gives `absent`. */
fv_text real_text(double value);
double real_of(const char *digits, double absent);
/* Reads numbers between commas or spaces, and returns whether there were so many. */
bool reals_of(const char *digits, double values[], int count);

bool starts_with(const char *string, const char *start);
/* In either case. */
bool ends_with(const char *string, const char *end);

/* NULL if the description lacks that item. */
const char *metadata_text(const fv_description *description, const char *key);
/* Takes NULL for none. */
fv_status set_metadata_text(fv_description *description, const char *key, const char *string);

/* Adds to a list for "channels". NULL is a channel without a name. */
void add_channel_name(text *names, const char *name);
/* As text_store(), unless no channel has a name. */
fv_status store_channel_names(text *names, fv_description *description);
/* Takes the first name off such a list, which may be NULL. Empty past its end. */
fv_text next_channel_name(const char **names);

#endif
