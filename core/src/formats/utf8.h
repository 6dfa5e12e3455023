/* Between UTF-8 and code points. A byte that is not UTF-8 stands for U+DC00 plus itself, as in Python. */
#ifndef FOVEA_FORMATS_UTF8_H
#define FOVEA_FORMATS_UTF8_H

#include <stdint.h>

/* Writes at most 4 bytes, and returns their end. */
char *fv_utf8_put(char *text, uint32_t point);
/* Moves `*text`, which is not at its end, past one character. */
uint32_t fv_utf8_take(const char **text);

#endif
