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

/* It starts as FV_QUIET. Waiting releases the lock, sleeps until a notification or for no reason, and takes it again.
 */
typedef pthread_cond_t fv_condition;
#define FV_QUIET PTHREAD_COND_INITIALIZER
static inline void fv_condition_wait(fv_condition *condition, fv_lock *lock) { pthread_cond_wait(condition, lock); }
static inline void fv_condition_notify(fv_condition *condition) { pthread_cond_broadcast(condition); }
static inline void fv_condition_destroy(fv_condition *condition) { pthread_cond_destroy(condition); }
#else
typedef char fv_lock;
#define FV_UNLOCKED 0
static inline void fv_lock_take(fv_lock *lock) { (void)lock; }
static inline void fv_lock_release(fv_lock *lock) { (void)lock; }
static inline void fv_lock_destroy(fv_lock *lock) { (void)lock; }

typedef char fv_condition;
#define FV_QUIET 0
static inline void fv_condition_wait(fv_condition *condition, fv_lock *lock) { (void)condition, (void)lock; }
static inline void fv_condition_notify(fv_condition *condition) { (void)condition; }
static inline void fv_condition_destroy(fv_condition *condition) { (void)condition; }
#endif

/* Has each fork call `before`, and then `after` in both processes: so that no child starts with a lock held. */
void fv_around_forks(void (*before)(void), void (*after)(void));

#endif
