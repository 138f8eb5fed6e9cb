#include "runtime/team.h"

#include <omp.h>

#ifdef _WIN32

void fr_team_init(int cores) { (void)cores; }

void fr_team_run(int threads, fr_step *step, void *context) {
#pragma omp parallel num_threads(threads)
    while (step(context, omp_get_thread_num())) {
    }
}

#else

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stddef.h>

enum { MOST_HELPERS = 1023, STACK_BYTES = 4 << 20 };
/* Seconds before a thread sleeps. A helper stays awake through the gap between two passes. A caller
 * soon frees its core, in case the helper that it waits for has lost its own. */
static const double HELPER_PATIENCE = 1e-3, CALLER_PATIENCE = 2e-4;

typedef struct job {
    fr_step *step;
    void *context;
    int threads, joined; /* both count the caller */
    atomic_int helping;
    struct job *next;
} job;

static struct {
    pthread_mutex_t lock; /* guards every change to these, and to a job */
    pthread_cond_t posted, finished;
    job *open;
    int cores, helpers;
    int callers, seats; /* of the open jobs: seats are the helpers that they asked for */
    int helping;
    atomic_uint news; /* changes when a helper should look again */
    atomic_bool closing;
    pthread_t ids[MOST_HELPERS];
} team = {.lock = PTHREAD_MUTEX_INITIALIZER,
          .posted = PTHREAD_COND_INITIALIZER,
          .finished = PTHREAD_COND_INITIALIZER};

static void lock(void) {
    /* It is held for nanoseconds, and sleeping for it would cost tens of microseconds. */
    for (int tries = 0; tries < 200; tries++) {
        if (!pthread_mutex_trylock(&team.lock)) return;
    }
    pthread_mutex_lock(&team.lock);
}

static void unlock(void) { pthread_mutex_unlock(&team.lock); }

static int spare_cores(const job *j) {
    return (j->threads > team.cores ? j->threads : team.cores) - team.callers;
}

static job *job_with_room(void) {
    job *j = team.open;
    while (j && (j->joined == j->threads || team.helping >= spare_cores(j))) j = j->next;
    return j;
}

static void help(job *j) {
    const int thread = j->joined++;
    j->helping++;
    team.helping++;
    unlock();
    while (!team.closing && j->step(j->context, thread)) {
    }
    lock();
    j->joined = j->threads; /* nothing is left for a latecomer */
    team.helping--;
    if (!--j->helping) pthread_cond_broadcast(&team.finished); /* j may be gone from here on */
}

static void await_news(void) {
    const unsigned seen = team.news;
    unlock();
    for (double end = omp_get_wtime() + HELPER_PATIENCE;
         team.news == seen && omp_get_wtime() < end;)
        sched_yield();
    lock();
    if (team.news == seen) pthread_cond_wait(&team.posted, &team.lock);
}

static void *helper(void *unused) {
    lock();
    while (!team.closing) {
        job *j = job_with_room();
        j ? help(j) : await_news();
    }
    unlock();
    return unused;
}

/* If the system refuses a thread, the others do its share. Signals are left to the host's. */
static void hire(int wanted) {
    if (team.closing || team.helpers >= wanted) return;
    pthread_attr_t attributes;
    sigset_t all, before;
    if (pthread_attr_init(&attributes)) return;
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    sigfillset(&all);
    sigdelset(&all, SIGSEGV), sigdelset(&all, SIGBUS);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    while (team.helpers < wanted && team.helpers < MOST_HELPERS &&
           !pthread_create(&team.ids[team.helpers], &attributes, helper, NULL))
        team.helpers++;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
}

void fr_team_run(int threads, fr_step *step, void *context) {
    job j = {.step = step, .context = context, .threads = threads, .joined = 1};
    lock();
    j.next = team.open, team.open = &j;
    team.callers++, team.seats += threads - 1;
    const int spare = spare_cores(&j);
    hire(team.seats < spare ? team.seats : spare);
    if (spare > team.helping) team.news++;
    const int wanted = spare - team.helping < threads - 1 ? spare - team.helping : threads - 1;
    unlock();
    for (int k = 0; k < wanted; k++) pthread_cond_signal(&team.posted);

    while (step(context, 0)) {
    }

    lock();
    job **link = &team.open;
    while (*link != &j) link = &(*link)->next;
    *link = j.next;
    team.callers--, team.seats -= threads - 1;
    unlock();
    for (double end = omp_get_wtime() + CALLER_PATIENCE; j.helping && omp_get_wtime() < end;) {
    }
    if (!j.helping) return;
    lock();
    while (j.helping) pthread_cond_wait(&team.finished, &team.lock);
    unlock();
}

/* No helper lives through a fork, so each side hires its own when it next needs them. */
static void before_fork(void) {
    lock();
    const int helpers = team.helpers;
    team.closing = true;
    team.helpers = 0;
    team.news++;
    pthread_cond_broadcast(&team.posted);
    unlock();
    for (int k = 0; k < helpers; k++) pthread_join(team.ids[k], NULL);
    lock();
}

static void in_parent(void) {
    team.closing = false;
    unlock();
}

static void in_child(void) {
    team.open = NULL, team.callers = team.seats = team.helping = 0;
    pthread_cond_init(&team.posted, NULL);
    pthread_cond_init(&team.finished, NULL);
    in_parent();
}

void fr_team_init(int cores) {
    if (!team.cores) pthread_atfork(before_fork, in_parent, in_child);
    team.cores = cores;
}

#endif
