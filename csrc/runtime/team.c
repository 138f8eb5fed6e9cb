#define _GNU_SOURCE /* for sched_setaffinity */
#include "runtime/team.h"
#include "runtime/system.h"

#include <stdatomic.h>

/* threadpoolctl tells the engine from other libraries of the same file name by this symbol. */
#ifdef _WIN32
__declspec(dllexport)
#else
__attribute__((visibility("default")))
#endif
const int fastreg_engine = 1;

enum { MOST_HELPERS = 1023 };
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
    fr_mutex lock; /* guards every change to these, and to a job */
    fr_condition posted, finished;
    job *open;
    int cores, helpers;
    int callers, seats; /* of the open jobs: seats are the helpers that they asked for */
    int helping;
    atomic_uint news; /* changes when a helper should look again */
    atomic_bool closing;
    fr_thread ids[MOST_HELPERS];
} team = {.lock = FR_MUTEX_INIT, .posted = FR_CONDITION_INIT, .finished = FR_CONDITION_INIT};

static void lock(void) {
    /* It is held for nanoseconds, and sleeping for it would cost tens of microseconds. */
    for (int tries = 0; tries < 200; tries++) {
        if (fr_try_lock(&team.lock)) return;
    }
    fr_lock(&team.lock);
}

static void unlock(void) { fr_unlock(&team.lock); }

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
    if (!--j->helping) fr_wake_all(&team.finished); /* j may be gone from here on */
}

static void await_news(void) {
    const unsigned seen = team.news;
    unlock();
    for (double end = fr_seconds() + HELPER_PATIENCE; team.news == seen && fr_seconds() < end;)
        fr_yield();
    lock();
    if (team.news == seen) fr_sleep_on(&team.posted, &team.lock);
}

#ifdef __linux__
static cpu_set_t helper_cpus;

void fr_team_allow_cpu(int cpu) { CPU_SET(cpu, &helper_cpus); }

static void move_to_helper_cpus(void) {
    if (CPU_COUNT(&helper_cpus)) sched_setaffinity(0, sizeof helper_cpus, &helper_cpus);
}
#else
void fr_team_allow_cpu(int cpu) { (void)cpu; }
static void move_to_helper_cpus(void) {}
#endif

static fr_thread_result helper(void *unused) {
    (void)unused;
    move_to_helper_cpus();
    lock();
    while (!team.closing) {
        job *j = job_with_room();
        j ? help(j) : await_news();
    }
    unlock();
    return 0;
}

/* If the system refuses a thread, the others do its share. */
static void hire(int wanted) {
    while (!team.closing && team.helpers < wanted && team.helpers < MOST_HELPERS &&
           fr_start_thread(&team.ids[team.helpers], helper))
        team.helpers++;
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
    for (int k = 0; k < wanted; k++) fr_wake_one(&team.posted);

    while (step(context, 0)) {
    }

    lock();
    job **link = &team.open;
    while (*link != &j) link = &(*link)->next;
    *link = j.next;
    team.callers--, team.seats -= threads - 1;
    unlock();
    for (double end = fr_seconds() + CALLER_PATIENCE; j.helping && fr_seconds() < end;) {
    }
    if (!j.helping) return;
    lock();
    while (j.helping) fr_sleep_on(&team.finished, &team.lock);
    unlock();
}

#ifndef _WIN32

/* No helper lives through a fork, so each side hires its own when it next needs them. */
static void before_fork(void) {
    lock();
    const int helpers = team.helpers;
    team.closing = true;
    team.helpers = 0;
    team.news++;
    fr_wake_all(&team.posted);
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

#endif

void fr_team_init(int cores) {
#ifndef _WIN32
    if (!team.cores) pthread_atfork(before_fork, in_parent, in_child);
#endif
    team.cores = cores;
}
