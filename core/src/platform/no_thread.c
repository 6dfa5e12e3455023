/* In place of a system's thread.c, for a build without threads. */
#include <fovea/platform.h>

fv_status fv_thread_start(void (*body)(void *user), void *user, fv_thread **thread) {
    (void)body, (void)user;
    *thread = NULL;
    return fv_fail(FV_ERROR_UNSUPPORTED, "this build of Fovea has no threads");
}

void fv_thread_join(fv_thread *thread) { (void)thread; }
void fv_thread_forget(fv_thread *thread) { (void)thread; }
