#include "runtime/pipeline.h"
#include "runtime/parallel.h"

#include <stdatomic.h>

static const double STRETCH_WORK = 2e7; /* interrupts are answered between stretches */

typedef struct {
    _Alignas(64) _Atomic int64_t count;
} counter;

typedef struct {
    fr_stage *prepare, *use;
    void *context;
    int64_t end;
    counter claimed, used, ready[FR_PIPELINE_SLOTS]; /* a slot holds the item before its count */
} pipeline;

/* Returns false if no item is left, or no slot is free. */
static bool prepare_next(pipeline *p) {
    int64_t index = p->claimed.count;
    if (index == p->end || index >= p->used.count + FR_PIPELINE_SLOTS) return false;
    if (atomic_compare_exchange_strong(&p->claimed.count, &index, index + 1)) {
        p->prepare(p->context, index);
        p->ready[index % FR_PIPELINE_SLOTS].count = index + 1;
    }
    return true;
}

/* The first task uses the items, and prepares any that it would have to wait for. So it finishes
 * whether or not the others get a thread. */
static void take_part(void *context, int64_t task, int thread) {
    (void)thread;
    pipeline *p = context;
    for (int64_t index = p->used.count; task == 0 && index < p->end; p->used.count = ++index) {
        const _Atomic int64_t *ready = &p->ready[index % FR_PIPELINE_SLOTS].count;
        while (*ready != index + 1 && prepare_next(p)) continue;
        fr_wait_for(ready, index + 1);
        p->use(p->context, index);
    }
    for (int64_t index; task > 0 && (index = p->claimed.count) < p->end;) {
        fr_wait_for(&p->used.count, index + 1 - FR_PIPELINE_SLOTS);
        prepare_next(p);
    }
}

fr_status fr_pipeline(fr_run *run, int64_t count, double work, fr_stage *prepare, fr_stage *use,
                      void *context) {
    pipeline p = {.prepare = prepare, .use = use, .context = context};
    const int64_t stretch = 1 + (int64_t)((double)count * STRETCH_WORK / (work + STRETCH_WORK));
    const int threads = fr_threads_for(run, fr_min(count, FR_PIPELINE_SLOTS - 1), work);
    while (p.end < count) {
        p.end = work < STRETCH_WORK ? count : fr_min(p.end + stretch, count);
        FR_TRY(fr_parallel_for(run, threads, work, take_part, &p));
    }
    return FR_OK;
}
