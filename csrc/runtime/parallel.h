/* Threads. Work is estimated in CPU cycles, to within a factor of a few. */
#ifndef FR_PARALLEL_H
#define FR_PARALLEL_H

#include "runtime/run.h"

/* The most threads that fr_parallel_for will use. Small jobs get one, and run inline. */
int fr_threads_for(const fr_run *run, int64_t count, double work);

/* Runs task(context, i, thread) for i in [0, count), with thread < fr_threads_for(...).
 * Interrupts are answered between tasks, so keep each under about 50 ms. */
typedef void fr_task(void *context, int64_t index, int thread);
fr_status fr_parallel_for(fr_run *run, int64_t count, double work, fr_task *task, void *context);

/* Returns once another task has raised `counter` to `value`. That task must have started. */
void fr_wait_for(const _Atomic int64_t *counter, int64_t value);

/* A sum of `terms` arrays of `size` doubles. Its bits do not depend on the number of threads:
 * the terms are cut into chunks by the problem's size alone, and chunks are merged in order. */
typedef struct {
    int64_t terms, size;
    double term_work;
    int64_t scratch; /* doubles per thread, zero at first and kept from term to term */
    int64_t unset;   /* so many more, which start with any value */
    void *context;
    void (*add)(void *context, int64_t term, double *sum, double *scratch);
    /* Optional, for sums that are not plain addition. All zeros must stand for the empty sum. */
    void (*merge)(void *context, double *total, double *part);
    double merge_work;
    bool one_chunk;
    /* Chunks are added on the calling thread, and `add` may use the others. The bits stay. */
    bool in_order;
} fr_sum;

/* The most threads that can add terms at the same time. */
int64_t fr_count_chunks(const fr_sum *sum);

/* Overwrites `total`. */
fr_status fr_parallel_sum(fr_run *run, const fr_sum *sum, double *total);

#endif
