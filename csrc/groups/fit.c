#include "groups/fit.h"
#include "groups/compact.h"
#include "groups/keys.h"
#include "groups/panel.h"
#include "groups/sums.h"
#include "runtime/parallel.h"
#include "runtime/random.h"
#include "solve/least_squares.h"

#include <math.h>
#include <stdatomic.h>

enum { PANEL_ENTRIES = 1 << 18, MOST_SUMS = 1 << 20, ROWS_AHEAD = 48 };
/* In cycles for one pass: what every group costs, a batch of small groups, and a large group. */
static const double GROUP_WORK = 1000, BATCH_WORK = 1e5, LARGE_WORK = 8e6;

typedef struct job job;

/* What one thread needs for one group at a time. */
typedef struct {
    _Alignas(64) fr_run own; /* lets the engine allocate on a worker thread */
    job *job;
    int thread;
    fr_panel panel;
    int64_t *columns; /* scratch for fr_compact_rows */
    double *totals;   /* the weight in each class */
    double *places;   /* each class's index among those that have any */
    int64_t ones;     /* this many of the panel's weights are known to be 1 */
} workspace;

struct job {
    const fr_groups *groups;
    fr_run *run;
    int64_t *order, *starts; /* see fr_sort_rows; a group that is solved already has no rows */
    double row_work;
    bool use_panels;
    int64_t *batches; /* the first group of each */
    workspace *spaces;
    _Atomic bool stop;
};

static int64_t size_of(const job *j, int64_t g) { return j->starts[g + 1] - j->starts[g]; }

static bool fits_panel(const job *j, int64_t rows, int64_t columns) {
    return j->use_panels && columns < FR_PANEL_WIDTH && rows * (columns + 3) <= PANEL_ENTRIES;
}

static bool is_large(const job *j, int64_t rows) {
    return (double)rows * j->row_work > LARGE_WORK &&
           !fits_panel(j, rows, j->groups->model->data->x->columns);
}

static bool is_least_squares(const fr_groups *groups) {
    const fr_glm *model = groups->model;
    return model->loss->quadratic && !(model->l1_ratio > 0) && groups->settings.solver == FR_AUTO;
}

static int64_t count_classes(const fr_glm *model) { return fr_max(2, model->scores); }

FR_INLINE void gather(bool bytes, const void *values, const fr_design *x, int64_t more,
                      double *out) {
    const int64_t *index = x->index, rows = x->rows;
    fr_zero(out + fr_padded(rows) - FR_PAD, FR_PAD);
    for (int64_t i = 0; i < rows; i++) {
        const int64_t ahead = index[fr_min(i + ROWS_AHEAD, rows + more - 1)];
        __builtin_prefetch((const char *)values + ahead * (bytes ? 1 : 8));
        out[i] = bytes ? ((const uint8_t *)values)[index[i]] : ((const double *)values)[index[i]];
    }
}

static void gather_vectors(workspace *w, const fr_design *x, int64_t more) {
    const fr_data *data = w->job->groups->model->data;
    fr_panel *p = &w->panel;
    p->rows = x->rows, p->weighted = data->weights, p->total = (double)x->rows;
    data->y_bytes ? gather(true, data->y, x, more, p->y) : gather(false, data->y, x, more, p->y);
    if (data->offset) gather(false, data->offset, x, more, p->offset);
    if (data->weights) {
        gather(false, data->weights, x, more, p->weight);
        p->total = fr_linalg()->sum(p->weight, x->rows);
    } else {
        for (int64_t i = w->ones; i < x->rows; i++) p->weight[i] = 1;
        fr_zero(p->weight + x->rows, FR_PAD);
        w->ones = x->rows;
    }
}

/* Numbers the classes that have weight from zero, balances them if asked, and counts them. */
static int64_t prepare_classes(workspace *w) {
    const fr_groups *groups = w->job->groups;
    const int64_t classes = count_classes(groups->model);
    fr_panel *p = &w->panel;
    fr_zero(w->totals, classes);
    if (classes == 2 && !p->weighted) {
        w->totals[1] = fr_linalg()->sum(p->y, p->rows), w->totals[0] = p->total - w->totals[1];
    } else {
        for (int64_t i = 0; i < p->rows; i++) w->totals[(int64_t)p->y[i]] += p->weight[i];
    }
    int64_t present = 0;
    for (int64_t k = 0; k < classes; k++) w->places[k] = w->totals[k] > 0 ? (double)present++ : 0;
    if (groups->balanced) {
        const double share = p->total / (double)present;
        for (int64_t i = 0; i < p->rows; i++) {
            if (p->weight[i] > 0) p->weight[i] *= share / w->totals[(int64_t)p->y[i]];
        }
        p->weighted = true, w->ones = 0;
    }
    for (int64_t i = 0; present < classes && i < p->rows; i++)
        p->y[i] = w->places[(int64_t)p->y[i]];
    return present;
}

/* Moves the scores of the `present` classes to their rows among all classes. */
static void spread_classes(const workspace *w, int64_t present, double *coef) {
    const int64_t width = 1 + w->job->groups->model->data->x->columns;
    for (int64_t k = w->job->groups->model->scores - 1; k >= 0; k--) {
        /* Of two classes, only the second has a score. */
        const int64_t from = w->totals[k] > 0 ? (int64_t)w->places[k] - (present == 2) : -1;
        if (from < 0) fr_zero(coef + k * width, width);
        if (from >= 0 && from != k) fr_copy(coef + from * width, coef + k * width, width);
        if (!(w->totals[k] > 0)) coef[k * width] = -INFINITY;
    }
}

/* The losses of amounts work best on y of about 1. Returns the power of two that y is divided by,
 * which with the log link moves only the intercept. */
static double rescale_amounts(workspace *w, fr_glm *model) {
    const fr_panel *p = &w->panel;
    double size = 0;
    for (int64_t i = 0; i < p->rows; i++) size += p->weight[i] * fabs(p->y[i]);
    size /= p->total;
    if (size == 0 || (size > 1.0 / 64 && size < 64)) return 1;
    if (!model->intercept || !(size > 1e-30 && size < 1e30)) return NAN;
    const double unit = 1 / fr_unit_for(size);
    fr_scale(1 / unit, p->y, p->y, p->rows);
    model->alpha /= pow(unit, 2 - w->job->groups->power);
    if (model->loss == fr_loss_named("negative_binomial")) model->family.parameter *= unit;
    return isfinite(model->alpha) ? unit : NAN;
}

static bool try_panel(workspace *w, const fr_glm *model, const fr_design *x, int64_t more,
                      double *coef, int64_t *iterations) {
    const fr_groups *groups = w->job->groups;
    fr_panel *p = &w->panel;
    if (x->ops->sparse || model->scores > 1 || !fits_panel(w->job, x->rows, x->columns))
        return false;
    p->width = 1 + x->columns;
    p->alpha = model->alpha * (model->alpha_is_for_sum ? 1 : p->total);
    fr_panels()->load(p, x, more);
    if (is_least_squares(groups)) return fr_panels()->least_squares(p, coef);
    *iterations = groups->settings.options.max_iterations;
    return fr_panels()->newton(p, model->loss, model->family, coef, iterations);
}

/* Whether y is always 0, or a chance that is always 1, so that no intercept is large enough. */
static bool all_at_one_end(const fr_panel *p, const fr_glm *model) {
    if (model->loss->quadratic || !model->intercept) return false;
    bool zeros = true, ones = model->family.link >= FR_LOGIT;
    for (int64_t i = 0; i < p->rows; i++) {
        if (p->weight[i] > 0) zeros &= p->y[i] == 0, ones &= p->y[i] == 1;
    }
    return zeros || ones;
}

/* A failure of the run comes back as FR_GROUP_NOT_FINITE, with the run's status set. */
static fr_group_outcome use_engine(workspace *w, fr_run *run, fr_glm model, const fr_design *x,
                                   double *coef, int64_t *iterations) {
    const fr_groups *groups = w->job->groups;
    const fr_panel *p = &w->panel;
    const int64_t size = model.scores * (1 + x->columns);
    fr_data data = fr_weighted_data(x, p->weighted ? p->weight : NULL);
    data.y = p->y, data.targets = 1, data.offset = p->offset;
    model.data = &data;
    *iterations = 1;
    if (is_least_squares(groups)) {
        fr_least_squares problem = {.data = &data,
                                    .alpha = model.alpha * (model.alpha_is_for_sum ? 1 : p->total),
                                    .intercept = model.intercept};
        fr_ls_result direct = {0};
        if (fr_solve_least_squares(run, &problem, coef, &direct)) return FR_GROUP_NOT_FINITE;
        if (direct.solved) return FR_GROUP_FITTED;
    }
    /* The slopes are then zero either way, and the smooth fit reports the separation. */
    if (model.l1_ratio > 0 && all_at_one_end(p, &model)) model.l1_ratio = 0;
    fr_glm_result found;
    fr_zero(coef, size);
    if (fr_glm_fit(run, &model, &groups->settings, coef, &found)) return FR_GROUP_NOT_FINITE;
    *iterations = fr_max(1, found.search.iterations);
    if (found.runaway) {
        fr_copy(found.runaway, coef, size);
        return FR_GROUP_SEPARATED;
    }
    if (found.search.outcome == FR_CONVERGED) return FR_GROUP_FITTED;
    return found.search.outcome == FR_ITERATION_LIMIT ? FR_GROUP_ITERATION_LIMIT : FR_GROUP_STALLED;
}

/* Input that is not finite is refused even in a group that could not have been fitted anyway. */
static fr_group_outcome unless_not_finite(workspace *w, fr_run *run, const fr_design *x,
                                          fr_group_outcome outcome) {
    const fr_data data = fr_weighted_data(x, NULL);
    fr_columns columns;
    if (fr_measure_columns(run, &data, true, &columns)) return FR_GROUP_NOT_FINITE;
    return isfinite(fr_linalg()->sum(w->panel.y, x->rows)) ? outcome : FR_GROUP_NOT_FINITE;
}

static fr_group_outcome solve(workspace *w, fr_run *run, const fr_glm *model, const fr_design *x,
                              int64_t more, double *coef, int64_t *iterations) {
    *iterations = 1;
    if (try_panel(w, model, x, more, coef, iterations)) return FR_GROUP_FITTED;
    return use_engine(w, run, *model, x, coef, iterations);
}

/* Solves for the columns that a small sparse group uses. */
static fr_group_outcome solve_compacted(workspace *w, fr_run *run, const fr_glm *model,
                                        const fr_design *x, double *coef, int64_t *iterations) {
    fr_design own;
    const int64_t *kept;
    if (fr_compact_rows(run, x, w->columns, &own, &kept)) return FR_GROUP_NOT_FINITE;
    /* Only a dense design has the direct method for more columns than rows. */
    const bool wide = is_least_squares(w->job->groups) && own.columns > own.rows &&
                      own.rows * own.columns <= 4 * PANEL_ENTRIES;
    if (wide || fits_panel(w->job, own.rows, own.columns)) fr_expand_rows(run, &own);
    double *found = fr_doubles(run, model->scores * (1 + own.columns));
    if (run->status) return FR_GROUP_NOT_FINITE;
    const fr_group_outcome outcome = solve(w, run, model, &own, 0, found, iterations);
    for (int64_t k = 0; k < model->scores; k++, coef += 1 + x->columns) {
        coef[0] = *found++;
        for (int64_t j = 0; j < own.columns; j++) coef[1 + kept[j]] = *found++;
    }
    return outcome;
}

static fr_group_outcome solve_group(workspace *w, fr_run *run, int64_t g) {
    const fr_groups *groups = w->job->groups;
    fr_glm model = *groups->model;
    const fr_design x =
        fr_take_rows(model.data->x, w->job->order + w->job->starts[g], size_of(w->job, g));
    const int64_t more = w->job->starts[groups->count] - w->job->starts[g + 1];
    double *coef = groups->coef + g * model.scores * (1 + x.columns), unit = 1;
    int64_t *iterations = groups->iterations + g, present = 0;

    gather_vectors(w, &x, more);
    if (!(w->panel.total > 0)) return unless_not_finite(w, run, &x, FR_GROUP_NO_WEIGHT);
    if (!isfinite(w->panel.total)) return FR_GROUP_DEFERRED;
    if (groups->labels) {
        present = prepare_classes(w);
        if (present < 2) return unless_not_finite(w, run, &x, FR_GROUP_ONE_CLASS);
        model.scores = present == 2 ? 1 : present;
        if (present == 2) model.loss = fr_logistic_loss();
    } else if (model.family.link == FR_LOG_LINK) {
        unit = rescale_amounts(w, &model);
        if (isnan(unit)) return FR_GROUP_DEFERRED;
    }
    const fr_group_outcome outcome = x.ops->sparse && !is_large(w->job, x.rows)
                                         ? solve_compacted(w, run, &model, &x, coef, iterations)
                                         : solve(w, run, &model, &x, more, coef, iterations);
    if (outcome != FR_GROUP_FITTED) return outcome;
    if (!isfinite(fr_linalg()->sum(coef, model.scores * (1 + x.columns))))
        return FR_GROUP_NOT_FINITE;
    if (unit != 1) coef[0] += log(unit);
    if (groups->model->scores > 1) spread_classes(w, present, coef);
    return FR_GROUP_FITTED;
}

/* Values that are not finite fail the group, and any other failure stops the whole job. */
static void fit_group(workspace *w, int64_t g) {
    w->job->groups->outcomes[g] = (uint8_t)solve_group(w, &w->own, g);
    fr_release(&w->own, NULL);
    if (w->own.status == FR_NOT_FINITE) w->own.status = FR_OK;
    if (w->own.status) w->job->stop = true;
}

static void fit_batch(void *context, int64_t batch, int thread) {
    job *j = context;
    for (int64_t g = j->batches[batch]; g < j->batches[batch + 1] && !j->stop; g++) {
        if (size_of(j, g) && !is_large(j, size_of(j, g))) fit_group(j->spaces + thread, g);
    }
}

/* Only the calling thread may ask the host. */
static bool told_to_stop(void *host) {
    workspace *w = host;
    if (w->thread == 0 && fr_poll(w->job->run)) w->job->stop = true;
    return w->job->stop;
}

static fr_status open_workspace(job *j, workspace *w, int thread, int64_t rows, int threads) {
    fr_run *run = j->run;
    const fr_glm *model = j->groups->model;
    const fr_design *x = model->data->x;
    const int64_t length = fr_padded(rows) + FR_PAD;
    *w = (workspace){.own = {.threads = 1,
                             .memory_limit = (run->memory_limit - run->memory_used) / threads,
                             .interrupted = told_to_stop,
                             .host = w},
                     .job = j,
                     .thread = thread,
                     .panel = {.y = fr_alloc_unset(run, length, sizeof(double)),
                               .weight = fr_alloc_unset(run, length, sizeof(double)),
                               .offset = model->data->offset
                                             ? fr_alloc_unset(run, length, sizeof(double))
                                             : NULL,
                               .intercept = model->intercept,
                               .rounding = 2 * fr_input_rounding(x)},
                     .totals = fr_doubles(run, count_classes(model)),
                     .places = fr_doubles(run, count_classes(model))};
    if (x->ops->sparse) w->columns = fr_alloc(run, x->columns, sizeof *w->columns);
    if (!j->use_panels) return run->status;
    const int64_t most = fr_min(x->columns + 3, FR_PANEL_WIDTH + 2);
    const int64_t entries = fr_min(most * rows, PANEL_ENTRIES) + most * 2 * FR_PAD;
    w->panel.columns = fr_alloc_unset(run, entries, sizeof(double));
    w->panel.matrix = fr_alloc_unset(run, FR_PANEL_WIDTH * FR_PANEL_WIDTH, sizeof(double));
    return run->status;
}

static fr_status collect_failures(job *j, int threads) {
    for (workspace *w = j->spaces; !j->run->status && w < j->spaces + threads; w++) {
        if (w->own.status != FR_NO_MEMORY) continue;
        j->run->status = FR_NO_MEMORY;
        j->run->memory_wanted = j->run->memory_used + threads * w->own.memory_wanted;
    }
    return j->run->status;
}

/* Whether most rows follow one of their own group, judged from a sample. */
static bool rows_lie_together(const fr_groups *groups) {
    enum { SAMPLE = 64 };
    const int64_t rows = groups->model->data->x->rows;
    int64_t together = 0;
    for (uint64_t k = 0; k < SAMPLE && rows > 1; k++) {
        const uint64_t i = fr_hash(k) % (uint64_t)(rows - 1);
        together += groups->codes[i] == groups->codes[i + 1];
    }
    return 4 * together > 3 * SAMPLE;
}

/* The sums must be few beside the rows, and stay in cache. Without an intercept they lack the
 * total weight. */
static bool suits_sums(const fr_groups *groups) {
    const fr_glm *model = groups->model;
    const fr_design *x = model->data->x;
    return is_least_squares(groups) && !x->ops->sparse && x->columns <= FR_SUMS_COLUMNS &&
           (model->intercept || model->alpha_is_for_sum || model->alpha == 0) &&
           groups->count * fr_group_sums()->size(x->columns) <= fr_min(x->rows, MOST_SUMS) &&
           !rows_lie_together(groups);
}

/* Solves what groups it can from sums, and sorts the rows of the others. */
static fr_status find_rows(job *j) {
    const fr_groups *groups = j->groups;
    const int64_t rows = groups->model->data->x->rows, count = groups->count;
    int64_t left = rows;
    bool *pending = NULL;
    if (suits_sums(groups)) {
        pending = fr_alloc_unset(j->run, count, sizeof *pending);
        FR_TRY(fr_count_rows(j->run, groups->codes, rows, count, groups->sizes));
        for (int64_t g = 0; g < count; g++) pending[g] = true;
        FR_TRY(fr_group_sums()->fit(j->run, groups, pending));
        for (int64_t g = 0; g < count; g++) left -= pending[g] ? 0 : groups->sizes[g];
    }
    j->order = fr_alloc_unset(j->run, left, sizeof *j->order);
    j->starts = fr_alloc(j->run, count + 1, sizeof *j->starts);
    FR_TRY(j->run->status);
    if (left)
        FR_TRY(fr_sort_rows(j->run, groups->codes, rows, count, pending, j->order, j->starts));
    for (int64_t g = 0; !pending && g < count; g++) groups->sizes[g] = size_of(j, g);
    return FR_OK;
}

fr_status fr_fit_groups(fr_run *run, const fr_groups *groups) {
    const fr_glm *model = groups->model;
    const fr_design *x = model->data->x;
    const double scores = (double)model->scores;
    job j = {.groups = groups,
             .run = run,
             .row_work = 10 + fr_products_work(x, model->scores) + scores * fr_gram_work(x, false),
             .use_panels =
                 groups->settings.solver == FR_AUTO && !(model->l1_ratio > 0 && model->alpha > 0),
             .batches = fr_alloc(run, groups->count + 1, sizeof(int64_t))};
    FR_TRY(find_rows(&j));
    int64_t batches = 0, largest = 0, largest_small = 0;
    double work = 0, open = 0;
    for (int64_t g = 0; g < groups->count; g++) {
        const int64_t rows = size_of(&j, g);
        largest = fr_max(largest, rows);
        if (!rows || is_large(&j, rows)) continue;
        largest_small = fr_max(largest_small, rows);
        open += GROUP_WORK + 100 * scores * (double)x->columns + (double)rows * j.row_work;
        if (open >= BATCH_WORK) j.batches[++batches] = g + 1, work += open, open = 0;
    }
    if (open > 0) j.batches[++batches] = groups->count, work += open;
    if (!is_least_squares(groups)) work *= 8;

    const int threads = fr_threads_for(run, batches, work);
    j.spaces = fr_alloc(run, threads, sizeof *j.spaces);
    FR_TRY(run->status);
    fr_allocation *mark = fr_mark(run);
    for (int t = 0; t < threads; t++)
        FR_TRY(open_workspace(&j, j.spaces + t, t, largest_small, threads));
    FR_TRY(fr_parallel_for(run, batches, work, fit_batch, &j));
    FR_TRY(collect_failures(&j, threads));
    fr_release(run, mark);
    if (largest == largest_small) return FR_OK;

    FR_TRY(open_workspace(&j, j.spaces, 0, largest, 1));
    j.spaces->own.threads = run->threads;
    for (int64_t g = 0; g < groups->count && !j.stop; g++) {
        if (is_large(&j, size_of(&j, g))) fit_group(j.spaces, g);
    }
    return collect_failures(&j, 1);
}
