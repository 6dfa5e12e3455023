/* No operating system: memory from the C library, and no files, clock or signals. */
#include "platform/system.h"

#include "base/memory.h"
#include "platform/lock.h"
#include "platform/machine.h"

#include <malloc.h>

#pragma GCC diagnostic ignored "-Wunused-parameter"
#define ABSENT(result) (errno = ENOSYS, result)

const char fv_system_separators[] = "/";

void *fv_system_allocate(size_t bytes) { return memalign(FV_ALIGNMENT, bytes); }
fv_status fv_hand_over(void **data, size_t bytes) { return FV_OK; }
uint64_t fv_machine_memory(void) { return SIZE_MAX / 2; }
int fv_processor_count(void) { return 1; }
int fv_processor_number(void) { return -1; }
void fv_leave_processor(void) {}
bool fv_permit_amx(void) { return false; }
bool fv_has_arm_dot_product(void) { return false; }
uint32_t fv_process_generation(void) { return 1; }
uint64_t fv_system_process_number(void) { return 1; }
void fv_around_forks(void (*before)(void), void (*after)(void)) {}
int64_t fv_nanoseconds(void) { return 0; }

double fv_read_real(const char *text, char **end) { return strtod(text, end); }
void fv_prepare_command(void) {}
void fv_handle_interruptions(void (*handler)(int signal)) {}
bool fv_is_terminal(FILE *stream) { return false; }

int fv_system_open(const char *path, int flags, bool waits) { return ABSENT(-1); }
FILE *fv_system_stream(int descriptor, const char *mode) { return ABSENT(NULL); }
void fv_close_descriptor(int descriptor) {}
fv_facts fv_path_facts(const char *path) { return ABSENT((fv_facts){.kind = FV_PATH_ABSENT}); }
fv_facts fv_descriptor_facts(int descriptor) { return ABSENT((fv_facts){.kind = FV_PATH_ABSENT}); }
int64_t fv_system_read(int descriptor, void *data, size_t bytes, uint64_t offset) { return ABSENT(-1); }
int64_t fv_system_write(int descriptor, const void *data, size_t bytes, uint64_t offset) { return ABSENT(-1); }
bool fv_system_resize(int descriptor, uint64_t bytes) { return ABSENT(false); }
bool fv_system_reserve(int descriptor, uint64_t bytes) { return ABSENT(false); }
void fv_write_behind(int descriptor) {}
bool fv_system_sync(int descriptor) { return ABSENT(false); }
bool fv_system_path_of(int descriptor, char path[FV_PATH_SIZE]) { return ABSENT(false); }
bool fv_lock_file(int descriptor) { return true; }
void fv_system_imitate(int descriptor, const char *model) {}
const void *fv_system_map(int descriptor, size_t bytes) { return ABSENT(NULL); }
void fv_unmap_file(const void *data, size_t bytes) {}
void fv_drop_pages(const void *data, size_t bytes) {}
void fv_prefetch_pages(const void *data, size_t bytes) {}

bool fv_path_is_absolute(const char *path) { return *path == '/'; }
bool fv_cache_folder(char path[FV_PATH_SIZE]) { return false; }
const char *fv_temporary_folder(void) { return "."; }
bool fv_system_real_path(const char *path, char real[FV_PATH_SIZE]) { return ABSENT(false); }
bool fv_system_follow_links(char path[FV_PATH_SIZE]) { return ABSENT(false); }
bool fv_system_list(const char *folder, bool (*visit)(void *, const char *), void *user) { return ABSENT(false); }
bool fv_system_make_folder(const char *path, bool is_private) { return ABSENT(false); }
bool fv_system_rename(const char *from, const char *to) { return ABSENT(false); }
bool fv_system_remove(const char *path) { return ABSENT(false); }
bool fv_system_sync_tree(const char *folder) { return ABSENT(false); }
bool fv_system_free_space(const char *folder, uint64_t *bytes) { return ABSENT(false); }

fv_folder *fv_folder_open(const char *path) { return ABSENT(NULL); }
void fv_folder_close(fv_folder *folder) {}
int fv_folder_create(const fv_folder *folder, const char *name) { return ABSENT(-1); }
int fv_folder_create_fleeting(const fv_folder *folder, const char *name, bool is_private) { return ABSENT(-1); }
bool fv_folder_adopt(const fv_folder *folder, const char *name, int descriptor) { return ABSENT(false); }
bool fv_folder_link(const fv_folder *folder, const char *name, const char *target) { return ABSENT(false); }
bool fv_folder_rename(const fv_folder *folder, const char *from, const char *to) { return ABSENT(false); }
void fv_folder_remove(const fv_folder *folder, const char *name) {}
bool fv_folder_sync(const fv_folder *folder) { return ABSENT(false); }
void fv_folder_imitate(const fv_folder *folder, const char *name, int model, int descriptor) {}
