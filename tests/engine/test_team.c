/* The helper threads alone, without Python, so that this can run wherever the engine can be
 * compiled for: see `make cross`. */
#include "runtime/system.h"
#include "runtime/team.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

enum { CORES = 4, CALLERS = 3, ROUNDS = 500, TASKS = 64 };
static const double DEADLINE_SECONDS = 60;

#define CHECK(condition) ((condition) ? (void)0 : fail(#condition, __LINE__))

static void fail(const char *condition, int line) {
    fprintf(stderr, "test_team.c:%d: failed: %s\n", line, condition);
    exit(1);
}

static void wait_until(const atomic_int *count, int wanted) {
    for (const double end = fr_seconds() + DEADLINE_SECONDS; *count < wanted; fr_yield())
        CHECK(fr_seconds() < end);
}

static bool meet(void *arrived, int thread) {
    (void)thread;
    ++*(atomic_int *)arrived;
    wait_until(arrived, CORES);
    return false;
}

/* No thread leaves before all have come, so this ends only if every helper takes part. */
static void test_all_helpers_join(void) {
    atomic_int arrived = 0;
    fr_team_run(CORES, meet, &arrived);
    CHECK(arrived == CORES);
}

static void test_sleeping_helpers_wake(void) {
    for (const double end = fr_seconds() + 0.1; fr_seconds() < end;) fr_yield();
    test_all_helpers_join();
}

static bool fill_stack(void *arrived, int thread) {
    volatile char bytes[FR_STACK_BYTES / 2];
    for (size_t k = sizeof bytes; k--;) bytes[k] = (char)thread;
    return meet(arrived, bytes[0]);
}

static bool fill_stack_if_helper(void *arrived, int thread) {
    static fr_step *volatile const steps[] = {meet, fill_stack}; /* volatile: not inlined here */
    return steps[thread > 0](arrived, thread);
}

static void test_helpers_have_large_stacks(void) {
    atomic_int arrived = 0;
    fr_team_run(CORES, fill_stack_if_helper, &arrived);
}

typedef struct {
    int threads, runs[TASKS];
    atomic_int next, busy[CORES];
} tasks;

static bool take_task(void *context, int thread) {
    tasks *t = context;
    const int task = t->next++;
    if (task >= TASKS) return false;
    CHECK(thread >= 0 && thread < t->threads);
    CHECK(t->busy[thread]++ == 0); /* no two threads have one number */
    if (task % 32 == 0) fr_yield();
    t->runs[task]++;
    t->busy[thread]--;
    return true;
}

static atomic_int callers_done;

static fr_thread_result call_repeatedly(void *unused) {
    (void)unused;
    for (int round = 0; round < ROUNDS; round++) {
        tasks t = {.threads = 1 + round % CORES};
        fr_team_run(t.threads, take_task, &t);
        for (int task = 0; task < TASKS; task++) CHECK(t.runs[task] == 1);
    }
    callers_done++;
    return 0;
}

static void test_callers_share_the_helpers(void) {
    fr_thread callers[CALLERS];
    for (int k = 0; k < CALLERS; k++) CHECK(fr_start_thread(&callers[k], call_repeatedly));
    wait_until(&callers_done, CALLERS);
}

int main(void) {
    fr_team_init(CORES);
    test_all_helpers_join();
    test_sleeping_helpers_wake();
    test_helpers_have_large_stacks();
    test_callers_share_the_helpers();
    puts("The thread pool's tests passed.");
}
