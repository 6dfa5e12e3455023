/* Text for people: short phrases, and tables. */
#ifndef CLI_TEXT_H
#define CLI_TEXT_H

#include "program.h"

/* Adds to a phrase, cutting what does not fit. */
void extend(fv_text *phrase, const char *format, ...) FV_PRINTF(2, 3);

/* "1.5 MiB", "4.1 G" and "3 min 20 s". */
fv_text bytes_text(uint64_t bytes);
fv_text amount_text(double amount);
fv_text duration_text(double milliseconds);

/* Names are any bytes. Those that are not UTF-8 are always written as \xNN, and so are the control characters that a
 * spelling does not keep. */
typedef enum spelling { KEEP_CONTROLS, KEEP_NEWLINES, ONE_LINE } spelling;
/* A new string, to free(). */
char *spell(const char *text, spelling how);
/* On one line, and ending in "..." if it does not fit. */
fv_text name_text(const char *name);

/* A line on stderr. */
void notice(const char *format, ...) FV_PRINTF(1, 2);

enum { MOST_COLUMNS = 12 };

/* Filled a cell at a time, by rows. */
typedef struct table {
    int columns;
    bool right_aligned[MOST_COLUMNS];
    size_t count, capacity;
    char **cells;
} table;

/* Tabs separate the headings. One that starts with '>' is of a column aligned to the right. */
table table_create(const char *headings);
void table_add(table *rows, const char *format, ...) FV_PRINTF(2, 3);
/* Prints the table, and frees it. */
void table_finish(table *rows);

#endif
