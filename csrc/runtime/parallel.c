#include "runtime/parallel.h"
#include "runtime/system.h"
#include "runtime/team.h"

#include <math.h>
#include <stdatomic.h>
#include <string.h>

static const double THREAD_WORK = 1e5; /* the least that repays waking a thread */
static const double CHUNK_WORK = 4e4, LONGEST_CHUNK_WORK = 1.5e8;
enum { USUAL_CHUNKS = 256, AMPLE_CHUNKS = 32, WAVE_DOUBLES = 1 << 17, MERGE_SPAN = 1 << 12 };

int fr_threads_for(const fr_run *run, int64_t count, double work) {
    return (int)fmax(1, fmin(fmin(run->threads, (double)count), work / THREAD_WORK));
}

typedef struct {
    fr_run *run;
    fr_task *task;
    void *context;
    int64_t count;
    _Atomic int64_t next;
} loop;

static bool take_task(void *context, int thread) {
    loop *l = context;
    int64_t index = atomic_fetch_add(&l->next, 1);
    if (index >= l->count) return false;
    l->task(l->context, index, thread);
    if (thread == 0 && fr_poll(l->run)) atomic_store(&l->next, l->count);
    return true;
}

fr_status fr_parallel_for(fr_run *run, int64_t count, double work, fr_task *task, void *context) {
    FR_TRY(run->status);
    int threads = fr_threads_for(run, count, work);
    if (threads == 1) {
        for (int64_t i = 0; i < count; i++) {
            if (work > THREAD_WORK) FR_TRY(fr_poll(run));
            task(context, i, 0);
        }
        return FR_OK;
    }
    fr_team_run(threads, take_task, &(loop){run, task, context, count, 0});
    return run->status;
}

void fr_wait_for(const _Atomic int64_t *counter, int64_t value) {
    for (int64_t spins = 0; *counter < value; spins++) {
        if (spins > 20000) fr_yield(); /* the other task may be waiting for this core */
    }
}

/* As many chunks as there is room to hold the sums of. The first chunk sums into the total. */
typedef struct {
    const fr_sum *sum;
    int64_t chunks, first, count, part_size, scratch_size;
    double *total, *parts, *scratch;
} wave;

static double *part_of(const wave *w, int64_t slot) {
    return w->first + slot == 0 ? w->total : w->parts + (slot - (w->first == 0)) * w->part_size;
}

static void add_chunk(void *context, int64_t slot, int thread) {
    const wave *w = context;
    const fr_sum *sum = w->sum;
    int64_t chunk = w->first + slot, end = (chunk + 1) * sum->terms / w->chunks;
    double *part = part_of(w, slot);
    if (sum->size) memset(part, 0, (size_t)sum->size * sizeof *part);
    for (int64_t term = chunk * sum->terms / w->chunks; term < end; term++)
        sum->add(sum->context, term, part, w->scratch + thread * w->scratch_size);
}

static void merge_span(void *context, int64_t span, int thread) {
    (void)thread;
    const wave *w = context;
    int64_t end = fr_min(w->sum->size, (span + 1) * MERGE_SPAN);
    for (int64_t slot = w->first == 0; slot < w->count; slot++) {
        const double *part = part_of(w, slot);
        for (int64_t i = span * MERGE_SPAN; i < end; i++) w->total[i] += part[i];
    }
}

static fr_status merge_wave(fr_run *run, wave *w) {
    const fr_sum *sum = w->sum;
    if (!sum->merge) {
        double work = (double)sum->size * (double)w->count;
        return fr_parallel_for(run, fr_ceil_div(sum->size, MERGE_SPAN), work, merge_span, w);
    }
    for (int64_t slot = w->first == 0; slot < w->count; slot++) {
        sum->merge(sum->context, w->total, part_of(w, slot));
        FR_TRY(fr_poll(run));
    }
    return FR_OK;
}

/* A power of two, so that the usual thread counts share the chunks evenly. */
int64_t fr_count_chunks(const fr_sum *sum) {
    if (sum->one_chunk) return 1;
    const double work = (double)sum->terms * sum->term_work;
    double overhead = (double)sum->size + sum->merge_work;
    double wanted = fmin(USUAL_CHUNKS, work / fmax(CHUNK_WORK, 100 * overhead));
    /* A part that passes between the cores' caches costs more, which only many cores repay. */
    wanted = fmin(wanted, fmax(AMPLE_CHUNKS, work / (500 * overhead)));
    wanted = fmax(wanted, fmin(4, work / fmax(CHUNK_WORK, 4 * overhead)));
    wanted = fmax(wanted, fmin(work / LONGEST_CHUNK_WORK, work / (4 * overhead + 1)));
    int64_t chunks = 1;
    while (2 * (double)chunks <= wanted && 2 * chunks <= sum->terms) chunks *= 2;
    return chunks;
}

fr_status fr_parallel_sum(fr_run *run, const fr_sum *sum, double *total) {
    double work = (double)sum->terms * sum->term_work;
    wave w = {.sum = sum, .chunks = fr_count_chunks(sum), .total = total};
    /* The spare line keeps neighbouring threads' writes apart. */
    w.part_size = fr_padded(sum->size) + FR_PAD;
    w.scratch_size = fr_padded(sum->scratch + sum->unset) + FR_PAD;
    int threads = sum->in_order ? 1 : fr_threads_for(run, w.chunks, work);
    int64_t slots = threads == 1 ? 1 : threads * fr_max(1, WAVE_DOUBLES / w.part_size);

    fr_allocation *mark = fr_mark(run);
    w.parts = fr_alloc_unset(run, fr_min(slots, w.chunks - 1) * w.part_size, sizeof(double));
    w.scratch = fr_alloc_unset(run, threads * w.scratch_size, sizeof(double));
    FR_TRY(run->status);
    for (int thread = 0; thread < threads; thread++)
        memset(w.scratch + thread * w.scratch_size, 0,
               (size_t)fr_padded(sum->scratch) * sizeof(double));
    for (; w.first < w.chunks; w.first += slots) {
        w.count = fr_min(slots, w.chunks - w.first);
        FR_TRY(fr_parallel_for(run, w.count, work, add_chunk, &w));
        FR_TRY(merge_wave(run, &w));
    }
    fr_release(run, mark);
    return FR_OK;
}
