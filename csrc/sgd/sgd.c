/* The epochs: shuffling, handing batches to the learners, and deciding when to stop. */
#include "sgd/sgd.h"
#include "design/formats.h"
#include "linalg/kernels.h"
#include "runtime/parallel.h"
#include "runtime/pipeline.h"
#include "runtime/random.h"
#include "sgd/learner.h"

#include <math.h>

/* A dense batch stays in the L2 cache. A sparse one must repay moving w to another core. */
enum { BATCH_ROWS = 4096, BATCH_VALUES = 1 << 15, BATCH_ENTRIES = 1 << 17 };
/* Sparse rows for a single learner go through a ring of small batches instead, so that w stays in
 * one core's cache and the columns' scales in another's. */
enum { RING_ENTRIES = 1 << 13 };
enum { RECENCY = 3, MOST_HALVINGS = 5 };

/* The rows of positive weight. */
typedef struct {
    int64_t *rows, count;
    const double *weights;
} row_set;

typedef struct {
    fr_run *run;
    const fr_sgd_problem *problem;
    const fr_sgd_settings *settings;
    fr_sgd_state *state;
    fr_sgd_shared shared;
    fr_learner *learners;
    int64_t learner_count, batch_rows, batch_entries;
    double row_work;
    fr_sgd_batch *batches; /* one per thread, or the ring */
    const row_set *visiting;
    bool learning;
} descent;

/* Among rows 0 to `rows` - 1, or that many of those `listed`. */
static row_set rows_with(fr_run *run, int64_t rows, const int64_t *listed, const double *weights) {
    row_set set = {fr_alloc_unset(run, rows, sizeof(int64_t)), 0, weights};
    if (!set.rows) return set;
    for (int64_t i = 0; i < rows; i++) {
        int64_t row = set.rows[set.count] = listed ? listed[i] : i;
        set.count += !weights || weights[row] > 0;
    }
    return set;
}

/* Fisher and Yates's shuffle, with the random numbers from index `first` on. */
static fr_status shuffle(fr_run *run, row_set *set, uint64_t first) {
    int64_t *rows = set->rows;
    for (int64_t i = 1; i < set->count; i++) {
        int64_t other = (int64_t)(fr_uniform(first + (uint64_t)i) * (double)(i + 1)), row = rows[i];
        rows[i] = rows[other], rows[other] = row;
        if (i % (1 << 20) == 0) FR_TRY(fr_poll(run));
    }
    return FR_OK;
}

static fr_status share_columns(descent *d) {
    const fr_sgd_problem *p = d->problem;
    const fr_design *x = p->data->x;
    const int64_t columns = x->columns, width = fr_padded(columns);
    fr_sgd_shared *s = &d->shared;
    *s = (fr_sgd_shared){.problem = p, .settings = d->settings, .frame.problem = p, .period = 1};
    if (d->settings->average == FR_AVERAGE_RECENT)
        s->period = 16 + (int64_t)(4 * (double)columns / (x->row_entries + 1));
    fr_sgd_frame *f = &s->frame;
    f->shift = fr_doubles(d->run, 4 * width);
    if (x->ops->sparse && !p->plain)
        f->columns = fr_alloc_unset(d->run, columns, sizeof *f->columns);
    FR_TRY(d->run->status);
    f->scale = f->shift + width, f->decay = f->scale + width, f->l1 = f->decay + width;
    fr_copy(p->shift, f->shift, columns), fr_copy(p->scale, f->scale, columns);
    fr_scale(p->l1, p->scale, f->l1, columns), fr_scale(p->l2, p->scale, f->decay, columns);
    for (int64_t j = 0; j < columns; j++) f->decay[j] *= p->scale[j];
    for (int64_t j = 0; f->columns && j < columns; j++) {
        float decay = (float)(f->decay[j] / p->frequency[j]);
        f->columns[j] = (fr_sgd_column){p->shift[j], p->scale[j], decay};
    }
    s->has_l1 = p->l1 > 0;
    s->ring = x->ops->sparse && d->learner_count == 1;
    s->fastest_decay = 1 / fr_linalg()->largest(f->decay, columns);
    return FR_OK;
}

static fr_status make_learners(descent *d) {
    const fr_sgd_problem *p = d->problem;
    const fr_design *x = p->data->x;
    const bool sparse = x->ops->sparse;
    const fr_sgd_average average = d->settings->average;
    const int64_t scores = p->scores, width = fr_padded(x->columns);
    fr_run *run = d->run;
    d->learners = fr_alloc(run, d->learner_count, sizeof *d->learners);
    FR_TRY(run->status);
    for (int64_t g = 0; g < d->learner_count; g++) {
        int64_t first = g * scores / d->learner_count;
        int64_t count = (g + 1) * scores / d->learner_count - first;
        int64_t held = sparse && count > 1 ? FR_PAD : count, size = held * width + FR_PAD;
        d->learners[g] = (fr_learner){
            .shared = &d->shared,
            .first = scores == 1 ? 1 : first,
            .count = count,
            .score_stride = sparse ? 1 : width,
            .column_stride = sparse ? held : 1,
            .slopes = held * width,
            .w = fr_doubles(run, size),
            .average = average ? fr_doubles(run, size) : NULL,
            .paid = d->shared.has_l1 ? fr_doubles(run, size) : NULL,
            .excess = sparse && average == FR_AVERAGE_ALL ? fr_doubles(run, size) : NULL,
            .recency = average == FR_AVERAGE_RECENT ? RECENCY : 0,
            .factor = 1,
            .shrink = 1,
            .lag = 1,
            .scores = fr_doubles(run, d->batch_rows * (count > 1 ? FR_PAD : 1))};
        FR_TRY(run->status);
        fr_load_learner(d->learners + g, d->state, first);
    }
    return FR_OK;
}

static fr_status make_batches(descent *d) {
    const fr_design *x = d->problem->data->x;
    const int64_t width = fr_padded(x->columns);
    fr_run *run = d->run;
    const int count = d->shared.ring ? FR_PIPELINE_SLOTS : run->threads;
    d->batch_entries = d->shared.ring ? RING_ENTRIES : BATCH_ENTRIES;
    double wanted = x->ops->sparse ? 0.8 * (double)d->batch_entries / (x->row_entries + 1)
                                   : (double)(BATCH_VALUES / width);
    int64_t rows = d->batch_rows = fr_clamp((int64_t)wanted, 1, fr_min(BATCH_ROWS, x->rows));
    d->row_work = (double)d->problem->scores * (10 + x->row_entries) * (x->ops->sparse ? 4 : 0.5);
    d->batches = fr_alloc(run, count, sizeof *d->batches);
    FR_TRY(run->status);
    for (fr_sgd_batch *b = d->batches; b < d->batches + count; b++) {
        b->y = fr_doubles(run, rows), b->weight = fr_doubles(run, rows);
        b->rate = fr_doubles(run, rows), b->norm = fr_doubles(run, rows);
        if (x->ops->sparse) {
            b->entries = fr_alloc_unset(run, d->batch_entries + width, sizeof *b->entries);
            b->offsets = fr_alloc(run, rows + 1, sizeof(int64_t));
            b->sources = fr_alloc(run, rows, sizeof(int64_t));
        } else {
            b->z = fr_alloc_unset(run, rows * width, sizeof(double));
        }
    }
    return run->status;
}

/* Fetches rows `start` to `end` - 1 of the set being visited, or as many as the batch can hold. */
static void fetch(const descent *d, fr_sgd_batch *b, int64_t start, int64_t end) {
    const fr_sgd_settings *s = d->settings;
    const fr_design *x = d->problem->data->x;
    const int64_t *rows = d->visiting->rows + start;
    int64_t count = end - start;
    for (int64_t i = 0, entries = 0; x->ops->sparse && i < count; i++) {
        b->sources[i] = fr_index_at(x->starts, rows[i], x->long_indices);
        entries += fr_index_at(x->starts, rows[i] + 1, x->long_indices) - b->sources[i];
        b->offsets[i + 1] = entries;
        if (entries >= d->batch_entries) count = i + 1;
    }
    b->rows = rows, b->count = count, b->weights = d->visiting->weights;
    b->steps = d->state->steps + (double)start, b->learn = d->learning;
    if (b->learn) fr_batches()->rates(b, s->rate * d->state->level, s->span, s->power);
    fr_batches()->fetch(&d->shared.frame, b);
}

static int64_t end_of(const descent *d, int64_t index) {
    return fr_min((index + 1) * d->batch_rows, d->visiting->count);
}

/* Learns the rows in `batch`, which begin batch `index`, and any others that did not fit in it. */
static void learn(const descent *d, fr_sgd_batch *batch, int64_t index) {
    const fr_learner_kernels *kernels = fr_learners();
    for (int64_t start = index * d->batch_rows;; fetch(d, batch, start, end_of(d, index))) {
        double weight = fr_linalg()->sum(batch->weight, batch->count);
        for (fr_learner *l = d->learners; l < d->learners + d->learner_count; l++) {
            fr_wait_for(&l->visited, start);
            (batch->entries ? kernels->sparse : kernels->dense)(l, batch);
            l->weight += weight;
            l->visited = start + batch->count;
        }
        if ((start += batch->count) == end_of(d, index)) return;
    }
}

/* Tasks start in order and none is abandoned, so the rows before these are always on their way. */
static void visit_batch(void *context, int64_t index, int thread) {
    const descent *d = context;
    fr_sgd_batch batch = d->batches[thread];
    fetch(d, &batch, index * d->batch_rows, end_of(d, index));
    learn(d, &batch, index);
}

static void fetch_into_ring(void *context, int64_t index) {
    const descent *d = context;
    fetch(d, d->batches + index % FR_PIPELINE_SLOTS, index * d->batch_rows, end_of(d, index));
}

static void learn_from_ring(void *context, int64_t index) {
    const descent *d = context;
    fr_sgd_batch batch = d->batches[index % FR_PIPELINE_SLOTS];
    learn(d, &batch, index);
}

/* Visits the rows in order, and sets `loss` to their weighted mean loss. */
static fr_status visit(descent *d, const row_set *set, bool learning, double *loss) {
    d->visiting = set, d->learning = learning;
    const int64_t batches = fr_ceil_div(set->count, d->batch_rows);
    const double work = d->row_work * (double)set->count;
    FR_TRY(d->shared.ring ? fr_pipeline(d->run, batches, work, fetch_into_ring, learn_from_ring, d)
                          : fr_parallel_for(d->run, batches, work, visit_batch, d));
    if (learning) d->state->steps += (double)set->count;
    *loss = 0;
    for (fr_learner *l = d->learners; l < d->learners + d->learner_count; l++) {
        *loss += l->loss / l->weight;
        l->loss = l->weight = 0, l->visited = 0;
        if (learning) fr_learners()->settle(l);
    }
    return fr_poll(d->run);
}

static void swap_in_averages(descent *d) {
    for (fr_learner *l = d->learners; l < d->learners + d->learner_count && l->mass > 0; l++) {
        double *w = l->w;
        l->w = l->average, l->average = w;
    }
}

/* Not finite if any coefficient is not. */
static double penalty(const descent *d) {
    const fr_sgd_frame *f = &d->shared.frame;
    double sum = 0;
    for (const fr_learner *l = d->learners; l < d->learners + d->learner_count; l++) {
        for (int64_t k = 0; k < l->count; k++) {
            for (int64_t j = 0, columns = d->problem->data->x->columns; j < columns; j++) {
                double w = fabs(l->w[k * l->score_stride + j * l->column_stride]);
                sum += w * (f->l1[j] + 0.5 * f->decay[j] * w);
            }
        }
        sum += 0 * fr_linalg()->sum(l->w + l->slopes, l->count);
    }
    return sum;
}

/* The loss of the model as it would be returned, or its objective if `penalised`. */
static fr_status measure(descent *d, const row_set *set, bool penalised, double *value) {
    swap_in_averages(d);
    FR_TRY(visit(d, set, false, value));
    if (penalised) *value += penalty(d);
    swap_in_averages(d);
    return FR_OK;
}

typedef struct {
    double best;
    int64_t stalls; /* in a row */
} progress;

/* Records a round's `value`, lowers the rate as the schedule asks, and returns whether to stop. */
static bool after_round(descent *d, progress *p, double value) {
    const fr_sgd_settings *s = d->settings;
    double *level = &d->state->level, least = s->tolerance * (fmin(value, s->ceiling) + s->floor);
    p->stalls = value < p->best - least ? 0 : p->stalls + 1;
    p->best = fmin(p->best, value);
    if (s->stall == FR_STALL_HALVE && p->stalls && p->stalls <= fr_max(MOST_HALVINGS, s->patience))
        *level /= 2;
    if (!s->patience || p->stalls < s->patience) return false;
    if (s->stall != FR_STALL_DIVIDE || s->rate * *level <= 1e-6) return true;
    *level /= 5, p->stalls = 0;
    return false;
}

static fr_status report_epoch(fr_run *run, fr_sgd_report *report, double objective) {
    if (!isfinite(objective)) return run->status = FR_NOT_FINITE;
    FR_TRY(fr_append(run, objective, &report->curve, &report->epochs, &report->curve_room));
    if (report->observe && report->observe(report->host, objective)) run->status = FR_INTERRUPTED;
    return run->status;
}

static void start_round(fr_learner *l) {
    /* Over whole epochs each row counts once, so their noise cancels in a plain average. */
    l->mass = l->recency = 0;
    /* L1 penalty left unpaid at a higher rate would hold a slope at zero long after it should rise.
     */
    l->travel /= 4;
    if (l->paid) fr_scale(0.25, l->paid, l->paid, l->slopes);
}

static fr_status run_epochs(descent *d, row_set *rows, const row_set *judged,
                            fr_sgd_report *report) {
    const fr_sgd_settings *s = d->settings;
    progress so_far = {INFINITY, 0};
    while (report->epochs < s->epochs && !report->converged) {
        double loss;
        if (s->average == FR_AVERAGE_RECENT && report->epochs && report->epochs % s->round == 0) {
            for (int64_t g = 0; g < d->learner_count; g++) start_round(d->learners + g);
        }
        if (s->shuffle) FR_TRY(shuffle(d->run, rows, fr_hash(s->seed) + (uint64_t)d->state->steps));
        FR_TRY(visit(d, rows, true, &loss));
        FR_TRY(report_epoch(d->run, report, loss + penalty(d)));
        if (report->epochs % s->round) continue;
        const double *latest = report->curve + report->epochs - s->round;
        loss = fr_linalg()->sum(latest, s->round) / (double)s->round;
        if (judged->count) FR_TRY(measure(d, judged, !s->validation, &loss));
        report->converged = after_round(d, &so_far, loss);
    }
    return FR_OK;
}

fr_status fr_sgd(fr_run *run, const fr_sgd_problem *problem, const fr_sgd_settings *settings,
                 fr_sgd_state *state, fr_sgd_report *report) {
    const fr_design *x = problem->data->x;
    descent d = {.run = run, .problem = problem, .settings = settings, .state = state};
    int64_t listed = settings->visits ? settings->visit_count : x->rows;
    row_set rows = rows_with(run, listed, settings->visits, problem->data->weights), judged = {0};
    if (settings->validation) judged = rows_with(run, x->rows, NULL, settings->validation);
    /* An average settles long before the iterates do, so its own objective is worth a pass. */
    else if (settings->patience && settings->average == FR_AVERAGE_RECENT)
        judged = rows_with(run, listed, settings->visits, problem->data->weights);
    /* An even number, so that two threads share them evenly. */
    d.learner_count = problem->scores <= 4 ? 1 : 2 * fr_ceil_div(problem->scores, 2 * FR_PAD);
    /* More threads would only queue for the learners. Rows in the cache need no help to fetch. */
    if (problem->scores == 1 && !x->ops->sparse && (double)x->rows * (x->row_entries + 20) < 1e6)
        run->threads = 1;
    run->threads = (int)fr_min(run->threads, 3 + problem->scores / 2);
    FR_TRY(share_columns(&d));
    FR_TRY(make_batches(&d));
    FR_TRY(make_learners(&d));
    FR_TRY(run_epochs(&d, &rows, &judged, report));
    rows.count = fr_min(rows.count, settings->check_rows);
    if (rows.count) FR_TRY(measure(&d, &rows, false, &report->final_loss));
    for (int64_t g = 0, score = 0; g < d.learner_count; score += d.learners[g++].count)
        fr_store_learner(d.learners + g, state, score);
    report->shrink = d.learners->shrink, report->lag = d.learners->lag;
    return FR_OK;
}
