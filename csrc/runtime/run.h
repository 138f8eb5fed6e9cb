/* One call into the engine: its threads, its memory and the first thing that went wrong. */
#ifndef FR_RUN_H
#define FR_RUN_H

#include "simd/isa.h"

typedef enum {
    FR_OK,
    FR_NO_MEMORY,   /* fr_run.memory_wanted says how much */
    FR_INTERRUPTED, /* the host asked to stop, and knows why */
    FR_NOT_FINITE,  /* NaN or infinity in the input, or an overflow */
} fr_status;

typedef struct fr_allocation fr_allocation;

typedef struct {
    int threads;
    double memory_limit; /* bytes */
    /* Called now and then on the calling thread; true stops the run. May be NULL. */
    bool (*interrupted)(void *host);
    void *host;

    /* The rest starts at zero. A failure is final: `status` never returns to FR_OK. */
    fr_status status;
    double memory_used, memory_wanted, next_poll;
    fr_allocation *allocations;
    /* While `recycles` is set, large allocations are stacked in arenas that last to the end of the
     * run: the system takes longer to map fresh memory than a pass takes to fill it. */
    bool recycles;
    struct fr_arena *arenas;
    int64_t until_failure; /* for tests: if positive, the allocation of this number fails */
} fr_run;

#define FR_TRY(call)                                                                               \
    do {                                                                                           \
        fr_status tried = (call);                                                                  \
        if (tried) return tried;                                                                   \
    } while (0)

/* Memory aligned to 64 bytes and owned by the run; only the calling thread may allocate.
 * On failure these return NULL and set run->status, so one FR_TRY(run->status) checks several. */
void *fr_alloc_unset(fr_run *run, int64_t count, size_t size);
void *fr_alloc(fr_run *run, int64_t count, size_t size); /* zeroed */

/* Zeros, padded to a whole number of vectors. */
static inline double *fr_doubles(fr_run *run, int64_t count) {
    return fr_alloc(run, fr_padded(count), sizeof(double));
}

/* Adds a value to a list of `count` that has `room`, and moves it when full. All start at zero. */
fr_status fr_append(fr_run *run, double value, double **list, int64_t *count, int64_t *room);

/* Fails now if `bytes` more would pass the limit later. */
fr_status fr_require_memory(fr_run *run, double bytes);

/* fr_release frees all that was allocated since `mark` was taken; a NULL mark frees everything.
 * An early return may skip it, because whoever made the run releases it at the end. */
static inline fr_allocation *fr_mark(const fr_run *run) { return run->allocations; }
void fr_release(fr_run *run, fr_allocation *mark);

/* Asks the host, at most 20 times a second, whether to stop. Calling thread only. */
fr_status fr_poll(fr_run *run);

#endif
