/* Each test works in an empty folder of its own, which is its working directory. */
#ifndef TEST_FILES_H
#define TEST_FILES_H

#include "support/support.h"

#define SUITE_IN_FOLDER(name) TestSuite(name, .init = enter_folder, .fini = leave_folder)

void enter_folder(void);
void leave_folder(void);

void write_file(const char *path, const void *data, size_t size);
/* At most `size` bytes; returns how many there were. */
size_t read_file(const char *path, void *data, size_t size);
/* In the working directory, hidden ones included. */
int count_files(void);

#endif
