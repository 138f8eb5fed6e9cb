#include "sgd/feed.h"
#include "design/formats.h"
#include "linalg/kernels.h"
#include "runtime/parallel.h"
#include "runtime/random.h"

#include <math.h>

/* A batch stays in the L2 cache of the core that fetches it and then learns it. */
enum { BATCH_ROWS = 4096, BATCH_VALUES = 1 << 15 };

/* Up to this many values, dense X is in the cache and needs no second thread to fetch it. */
static const double CACHED_VALUES = 1e6;

/* How many rows a learner has had. The thread that holds the next one may go on. */
struct fr_turn {
    _Alignas(64) _Atomic int64_t rows;
};

fr_row_set fr_rows_with(fr_run *run, int64_t rows, const double *weights) {
    fr_row_set set = {fr_alloc_unset(run, rows, sizeof(int64_t)), 0, weights};
    if (!set.rows) return set;
    for (int64_t i = 0; i < rows; i++) {
        set.rows[set.count] = i;
        set.count += !weights || weights[i] > 0;
    }
    return set;
}

fr_status fr_shuffle_rows(fr_run *run, int64_t *rows, int64_t count, uint64_t first) {
    for (int64_t i = 1; i < count; i++) {
        int64_t other = (int64_t)(fr_uniform(first + (uint64_t)i) * (double)(i + 1)), row = rows[i];
        rows[i] = rows[other], rows[other] = row;
        if (i % (1 << 20) == 0) FR_TRY(fr_poll(run));
    }
    return FR_OK;
}

static fr_status make_standardisation(fr_run *run, const fr_sgd_problem *p,
                                      fr_sgd_standardisation *f) {
    const fr_design *x = p->data->x;
    const int64_t room = fr_padded(x->columns) + FR_PAD;
    *f = (fr_sgd_standardisation){.problem = p,
                                  .shift = fr_alloc_unset(run, 4 * room, sizeof(double))};
    if (x->ops->sparse && !p->plain) f->columns = fr_alloc_unset(run, room, sizeof *f->columns);
    FR_TRY(run->status);
    f->scale = f->shift + room, f->decay = f->scale + room, f->l1 = f->decay + room;
    fr_batches()->fill_standardisation(f);
    return FR_OK;
}

static fr_status make_batches(fr_feed *f, const fr_design *x) {
    const int64_t width = fr_padded(x->columns);
    fr_run *run = f->run;
    const int count = run->threads;
    /* Rows differ in length, so a sparse batch is planned to be four fifths full. */
    double wanted =
        x->ops->sparse ? 0.8 * BATCH_VALUES / (x->row_entries + 1) : (double)(BATCH_VALUES / width);
    int64_t rows = f->batch_rows = fr_clamp((int64_t)wanted, 1, fr_min(BATCH_ROWS, x->rows));
    f->batches = fr_alloc(run, count, sizeof *f->batches);
    FR_TRY(run->status);
    for (fr_sgd_batch *b = f->batches; b < f->batches + count; b++) {
        b->y = fr_doubles(run, rows), b->weight = fr_doubles(run, rows);
        b->rate = fr_doubles(run, rows), b->norm = fr_doubles(run, rows);
        if (x->ops->sparse) {
            b->entries =
                fr_alloc_unset(run, BATCH_VALUES + width + FR_ENTRIES_AHEAD, sizeof *b->entries);
            b->offsets = fr_alloc(run, rows + 1, sizeof(int64_t));
            b->sources = fr_alloc(run, rows, sizeof(int64_t));
        } else {
            b->z = fr_alloc_unset(run, rows * width, sizeof(double));
        }
    }
    return run->status;
}

fr_status fr_open_feed(fr_run *run, const fr_sgd_problem *p, int64_t learners, fr_feed *f) {
    const fr_design *x = p->data->x;
    const bool sparse = x->ops->sparse;
    const bool cached = (double)x->rows * (x->row_entries + 20) < CACHED_VALUES;
    if (p->outputs == 1 && !sparse && cached) run->threads = 1;
    /* More threads would only queue for the learners. */
    run->threads = (int)fr_min(run->threads, 3 + p->outputs / 2);
    *f = (fr_feed){.run = run,
                   .learners = learners,
                   .row_work = (double)p->outputs * (10 + x->row_entries) * (sparse ? 4 : 0.5),
                   .turns = fr_alloc(run, learners, sizeof *f->turns)};
    FR_TRY(make_standardisation(run, p, &f->standardisation));
    return make_batches(f, x);
}

typedef struct {
    const fr_feed *feed;
    const fr_row_set *set;
    const fr_sgd_rates *rates;
    fr_sgd_learn *learn;
    void *context;
} visit;

/* Fetches rows `start` to `end` - 1 of the set, or as many as the batch can hold. */
static void fetch(const visit *v, fr_sgd_batch *b, int64_t start, int64_t end) {
    const fr_design *x = v->feed->standardisation.problem->data->x;
    const int64_t *rows = v->set->rows + start;
    int64_t count = end - start;
    for (int64_t i = 0, entries = 0; x->ops->sparse && i < count; i++) {
        b->sources[i] = fr_index_at(x->starts, rows[i], x->long_indices);
        entries += fr_index_at(x->starts, rows[i] + 1, x->long_indices) - b->sources[i];
        b->offsets[i + 1] = entries;
        if (entries >= BATCH_VALUES) count = i + 1;
    }
    b->rows = rows, b->count = count, b->weights = v->set->weights, b->learn = v->rates;
    if (v->rates) {
        b->steps = v->rates->steps + (double)start;
        fr_batches()->rates(b, v->rates);
    }
    fr_batches()->fetch(&v->feed->standardisation, b);
}

/* Tasks start in order and none is abandoned, so the rows before these are always on their way. */
static void visit_batch(void *context, int64_t index, int thread) {
    const visit *v = context;
    const fr_feed *f = v->feed;
    fr_sgd_batch batch = f->batches[thread];
    const int64_t end = fr_min((index + 1) * f->batch_rows, v->set->count);
    for (int64_t start = index * f->batch_rows; start < end; start += batch.count) {
        fetch(v, &batch, start, end);
        for (int64_t k = 0; k < f->learners; k++) {
            fr_wait_for(&f->turns[k].rows, start);
            v->learn(v->context, k, &batch);
            f->turns[k].rows = start + batch.count;
        }
    }
}

fr_status fr_feed_rows(const fr_feed *f, const fr_row_set *set, const fr_sgd_rates *rates,
                       fr_sgd_learn *learn, void *context) {
    visit v = {f, set, rates, learn, context};
    const int64_t batches = fr_ceil_div(set->count, f->batch_rows);
    const double work = f->row_work * (double)set->count;
    for (int64_t k = 0; k < f->learners; k++) f->turns[k].rows = 0;
    FR_TRY(fr_parallel_for(f->run, batches, work, visit_batch, &v));
    return fr_poll(f->run);
}

fr_status fr_report_epoch(fr_run *run, fr_sgd_report *report, double objective) {
    if (!isfinite(objective)) return run->status = FR_NOT_FINITE;
    FR_TRY(fr_append(run, objective, &report->curve, &report->epochs, &report->curve_room));
    if (report->observe && report->observe(report->host, objective)) run->status = FR_INTERRUPTED;
    return run->status;
}
