/* The epochs of SGD: setting up the learners, lowering the rate, and deciding when to stop. */
#include "sgd/sgd.h"
#include "linalg/kernels.h"
#include "runtime/random.h"
#include "sgd/feed.h"
#include "sgd/learner.h"

#include <math.h>

/* In a stream, the average weighs an iterate by its step to this power, to forget the start. */
enum { RECENCY = 3 };
/* FR_STALL_HALVE lowers the rate so often at most, or a long patience would freeze the fit. */
enum { MOST_HALVINGS = 5 };
/* FR_STALL_DIVIDE, as in scikit-learn. */
static const double STALL_DIVISOR = 5, LEAST_RATE = 1e-6;

typedef struct {
    fr_run *run;
    const fr_sgd_problem *problem;
    const fr_sgd_settings *settings;
    fr_sgd_state *state;
    fr_feed feed;
    fr_sgd_shared shared;
    fr_learner *learners;
    int64_t learner_count;
} descent;

static fr_sgd_shared share(const descent *d) {
    const fr_design *x = d->problem->data->x;
    const bool sampled = d->settings->average == FR_AVERAGE_RECENT;
    return (fr_sgd_shared){
        .problem = d->problem,
        .settings = d->settings,
        .standardisation = d->feed.standardisation,
        .has_l1 = d->problem->l1 > 0,
        .fastest_decay = 1 / fr_linalg()->largest(d->feed.standardisation.decay, x->columns),
        /* A sample costs a pass over the columns, which is kept to a quarter of the steps' work. */
        .period = sampled ? 16 + (int64_t)(4 * (double)x->columns / (x->row_entries + 1)) : 1};
}

static fr_status make_learners(descent *d) {
    const fr_sgd_problem *p = d->problem;
    const fr_design *x = p->data->x;
    const bool sparse = x->ops->sparse;
    const fr_sgd_average average = d->settings->average;
    const int64_t outputs = p->outputs, width = fr_padded(x->columns);
    fr_run *run = d->run;
    d->learners = fr_alloc(run, d->learner_count, sizeof *d->learners);
    FR_TRY(run->status);
    for (int64_t g = 0; g < d->learner_count; g++) {
        int64_t first = g * outputs / d->learner_count;
        int64_t count = (g + 1) * outputs / d->learner_count - first;
        int64_t padded = sparse && count > 1 ? FR_PAD : count, size = padded * width + FR_PAD;
        d->learners[g] = (fr_learner){
            .shared = &d->shared,
            .first = outputs == 1 ? 1 : first,
            .count = count,
            .output_stride = sparse ? 1 : width,
            .column_stride = sparse ? padded : 1,
            .slopes = padded * width,
            .w = fr_doubles(run, size),
            .average = average ? fr_doubles(run, size) : NULL,
            .paid = d->shared.has_l1 ? fr_doubles(run, size) : NULL,
            .excess = sparse && average == FR_AVERAGE_ALL ? fr_doubles(run, size) : NULL,
            .recency = average == FR_AVERAGE_RECENT ? RECENCY : 0,
            .factor = 1,
            .shrink = 1,
            .lag = 1,
            .outputs = fr_doubles(run, d->feed.batch_rows * (count > 1 ? FR_PAD : 1))};
        FR_TRY(run->status);
        fr_load_learner(d->learners + g, d->state, first);
    }
    return FR_OK;
}

static void learn(void *context, int64_t learner, const fr_sgd_batch *batch) {
    fr_learner *l = ((descent *)context)->learners + learner;
    (batch->entries ? fr_learners()->sparse : fr_learners()->dense)(l, batch);
    l->weight += fr_linalg()->sum(batch->weight, batch->count);
}

/* Visits the rows in order, and sets `loss` to their weighted mean loss. */
static fr_status visit(descent *d, const fr_row_set *set, bool learning, double *loss) {
    const fr_sgd_settings *s = d->settings;
    const fr_sgd_rates rates = {s->rate * d->state->level, s->span, s->power, d->state->steps};
    FR_TRY(fr_feed_rows(&d->feed, set, learning ? &rates : NULL, learn, d));
    if (learning) d->state->steps += (double)set->count;
    *loss = 0;
    for (fr_learner *l = d->learners; l < d->learners + d->learner_count; l++) {
        *loss += l->loss / l->weight;
        l->loss = l->weight = 0;
        if (learning) fr_learners()->settle(l);
    }
    return FR_OK;
}

static void swap_in_averages(descent *d) {
    for (fr_learner *l = d->learners; l < d->learners + d->learner_count && l->averaged > 0; l++) {
        double *w = l->w;
        l->w = l->average, l->average = w;
    }
}

static double penalty(const descent *d) {
    double sum = 0;
    for (int64_t g = 0; g < d->learner_count; g++) sum += fr_learners()->penalty(d->learners + g);
    return sum;
}

/* The loss of the model as it would be returned, or its objective if `penalised`. */
static fr_status measure(descent *d, const fr_row_set *set, bool penalised, double *value) {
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
    if (s->stall != FR_STALL_DIVIDE || s->rate * *level <= LEAST_RATE) return true;
    *level /= STALL_DIVISOR, p->stalls = 0;
    return false;
}

static void start_round(fr_learner *l) {
    /* Over whole epochs each row counts once, so their noise cancels in a plain average. */
    l->averaged = l->recency = 0;
    /* The cumulative L1 penalty from earlier, higher rates would hold a slope at zero long after it
     * should rise, so three quarters of it are forgotten. */
    l->rate_sum /= 4;
    if (l->paid) fr_scale(0.25, l->paid, l->paid, l->slopes);
}

static fr_status run_epochs(descent *d, fr_row_set *rows, const fr_row_set *judged,
                            fr_sgd_report *report) {
    const fr_sgd_settings *s = d->settings;
    progress so_far = {INFINITY, 0};
    while (report->epochs < s->epochs && !report->converged) {
        double loss;
        if (s->average == FR_AVERAGE_RECENT && report->epochs && report->epochs % s->round == 0) {
            for (int64_t g = 0; g < d->learner_count; g++) start_round(d->learners + g);
        }
        uint64_t first = fr_hash(s->seed) + (uint64_t)d->state->steps;
        if (s->shuffle) FR_TRY(fr_shuffle_rows(d->run, rows->rows, rows->count, first));
        FR_TRY(visit(d, rows, true, &loss));
        FR_TRY(fr_report_epoch(d->run, report, loss + penalty(d)));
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
    fr_row_set rows = fr_rows_with(run, x->rows, problem->data->weights), judged = {0};
    if (settings->validation) judged = fr_rows_with(run, x->rows, settings->validation);
    /* An average settles long before the iterates do, so its own objective is worth a pass. */
    else if (settings->patience && settings->average == FR_AVERAGE_RECENT)
        judged = fr_rows_with(run, x->rows, problem->data->weights);
    /* An even number, so that two threads share them evenly. */
    d.learner_count = problem->outputs <= 4 ? 1 : 2 * fr_ceil_div(problem->outputs, 2 * FR_PAD);
    FR_TRY(fr_open_feed(run, problem, d.learner_count, &d.feed));
    d.shared = share(&d);
    FR_TRY(make_learners(&d));
    FR_TRY(run_epochs(&d, &rows, &judged, report));
    rows.count = fr_min(rows.count, settings->check_rows);
    if (rows.count) FR_TRY(measure(&d, &rows, false, &report->final_loss));
    for (int64_t g = 0, output = 0; g < d.learner_count; output += d.learners[g++].count)
        fr_store_learner(d.learners + g, state, output);
    report->shrink = d.learners->shrink, report->lag = d.learners->lag;
    return FR_OK;
}
