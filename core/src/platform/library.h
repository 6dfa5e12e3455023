/* Shared libraries. A static build has none of this. */
#ifndef FOVEA_PLATFORM_LIBRARY_H
#define FOVEA_PLATFORM_LIBRARY_H

#include <fovea/platform.h>

/* How the name of a plugin's file ends, and what separates the folders of a list. */
extern const char fv_library_suffix[], fv_list_separator[];

/* `path` is absolute. The message is the system's reason alone, and names a library that this one needs and lacks. */
fv_status fv_library_open(const char *path, void **library);
const void *fv_library_symbol(void *library, const char *name);
void fv_library_close(void *library);

/* The real path of Fovea's own library. */
bool fv_library_own_path(char path[FV_PATH_SIZE]);
/* A variable of the environment, until this thread's next call. NULL if it is not set, or if the program has more
 * privileges than its user. */
const char *fv_trusted_variable(const char *name);

#endif
