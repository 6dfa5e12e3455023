/* Locks, which do nothing in a build without threads. */
#ifndef FOVEA_PLATFORM_LOCK_H
#define FOVEA_PLATFORM_LOCK_H

#if FOVEA_THREADS
#include <pthread.h>

/* It starts as FV_UNLOCKED, and a thread must not take it twice. */
typedef pthread_mutex_t fv_lock;
#define FV_UNLOCKED PTHREAD_MUTEX_INITIALIZER
static inline void fv_lock_take(fv_lock *lock) { pthread_mutex_lock(lock); }
static inline void fv_lock_release(fv_lock *lock) { pthread_mutex_unlock(lock); }
static inline void fv_lock_destroy(fv_lock *lock) { pthread_mutex_destroy(lock); }
#else
typedef char fv_lock;
#define FV_UNLOCKED 0
static inline void fv_lock_take(fv_lock *lock) { (void)lock; }
static inline void fv_lock_release(fv_lock *lock) { (void)lock; }
static inline void fv_lock_destroy(fv_lock *lock) { (void)lock; }
#endif

/* Has each fork call `before`, and then `after` in both processes: so that no child starts with a lock held. */
void fv_around_forks(void (*before)(void), void (*after)(void));

#endif
