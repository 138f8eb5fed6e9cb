/* What the runtime needs of the operating system: a clock, threads, locks and condition variables.
 * The first half is for Windows and the second for POSIX. Only files in runtime/ include this. */
#ifndef FR_SYSTEM_H
#define FR_SYSTEM_H

#include <stdbool.h>
#include <stddef.h>

/* A thread's default stack is 512 KiB on macOS and less under musl: too small for some kernels. */
enum { FR_STACK_BYTES = 4 << 20 };

#ifdef _WIN32

#define NOMINMAX 1
#define WIN32_LEAN_AND_MEAN
#include <process.h>
#include <windows.h>

typedef SRWLOCK fr_mutex;
typedef CONDITION_VARIABLE fr_condition;
typedef HANDLE fr_thread;
typedef unsigned fr_thread_result;
#define FR_MUTEX_INIT SRWLOCK_INIT
#define FR_CONDITION_INIT CONDITION_VARIABLE_INIT

static inline double fr_seconds(void) {
    LARGE_INTEGER ticks, per_second;
    QueryPerformanceCounter(&ticks);
    QueryPerformanceFrequency(&per_second);
    return (double)ticks.QuadPart / (double)per_second.QuadPart;
}

static inline void fr_yield(void) { SwitchToThread(); }
static inline bool fr_try_lock(fr_mutex *mutex) { return TryAcquireSRWLockExclusive(mutex); }
static inline void fr_lock(fr_mutex *mutex) { AcquireSRWLockExclusive(mutex); }
static inline void fr_unlock(fr_mutex *mutex) { ReleaseSRWLockExclusive(mutex); }
static inline void fr_wake_one(fr_condition *condition) { WakeConditionVariable(condition); }
static inline void fr_wake_all(fr_condition *condition) { WakeAllConditionVariable(condition); }

static inline void fr_sleep_on(fr_condition *condition, fr_mutex *mutex) {
    SleepConditionVariableSRW(condition, mutex, INFINITE, 0);
}

static inline bool fr_start_thread(fr_thread *thread, fr_thread_result (*body)(void *)) {
    *thread = (HANDLE)_beginthreadex(NULL, FR_STACK_BYTES, body, NULL,
                                     STACK_SIZE_PARAM_IS_A_RESERVATION, NULL);
    return *thread != NULL;
}

#else

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <time.h>

typedef pthread_mutex_t fr_mutex;
typedef pthread_cond_t fr_condition;
typedef pthread_t fr_thread;
typedef void *fr_thread_result;
#define FR_MUTEX_INIT PTHREAD_MUTEX_INITIALIZER
#define FR_CONDITION_INIT PTHREAD_COND_INITIALIZER

/* Seconds since a fixed moment in the past. */
static inline double fr_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static inline void fr_yield(void) { sched_yield(); }
static inline bool fr_try_lock(fr_mutex *mutex) { return !pthread_mutex_trylock(mutex); }
static inline void fr_lock(fr_mutex *mutex) { pthread_mutex_lock(mutex); }
static inline void fr_unlock(fr_mutex *mutex) { pthread_mutex_unlock(mutex); }
static inline void fr_wake_one(fr_condition *condition) { pthread_cond_signal(condition); }
static inline void fr_wake_all(fr_condition *condition) { pthread_cond_broadcast(condition); }

/* Unlocks the mutex while it sleeps. It may return without having been woken. */
static inline void fr_sleep_on(fr_condition *condition, fr_mutex *mutex) {
    pthread_cond_wait(condition, mutex);
}

/* Runs body(NULL) on a new thread, or returns false if the system refuses one. The thread blocks
 * signals, except for its own faults, so that they reach the host's threads. */
static inline bool fr_start_thread(fr_thread *thread, fr_thread_result (*body)(void *)) {
    pthread_attr_t attributes;
    if (pthread_attr_init(&attributes)) return false;
    pthread_attr_setstacksize(&attributes, FR_STACK_BYTES);
    sigset_t blocked, before;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGSEGV);
    sigdelset(&blocked, SIGBUS);
    pthread_sigmask(SIG_SETMASK, &blocked, &before);
    const bool started = !pthread_create(thread, &attributes, body, NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    return started;
}

#endif
#endif
