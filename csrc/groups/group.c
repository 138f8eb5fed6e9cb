#include "groups/group.h"
#include "design/columns.h"
#include "design/copy.h"
#include "linalg/kernels.h"
#include "lstsq/least_squares.h"

#include <math.h>

enum { PANEL_ENTRIES = 1 << 18 }; /* 2 MiB, which stays in cache */
enum {
    COPIED_ENTRIES = 4 * PANEL_ENTRIES
}; /* the most of a group that the engine gets a copy of */
enum { ROWS_AHEAD = 48 }; /* prefetched, to cover the latency of memory */
/* The caller brings the mean of all y near 1. A group's own may be this many times above or below.
 */
static const double LARGEST_TARGET = 1e4;

/* The solvers for small groups know only a ridge that is the same for every column. */
static bool uses_panels(const fr_groups *groups) {
    const fr_penalty *penalty = &groups->model->penalty;
    return groups->settings.solver == FR_AUTO && fr_is_smooth(penalty) && !penalty->factor;
}

bool fr_is_least_squares(const fr_groups *groups) {
    return groups->model->family.loss->quadratic && uses_panels(groups);
}

bool fr_fits_panel(const fr_groups *groups, int64_t rows, int64_t columns) {
    return uses_panels(groups) && columns < FR_PANEL_WIDTH && rows * (columns + 3) <= PANEL_ENTRIES;
}

static int64_t count_classes(const fr_problem *model) { return fr_max(2, model->family.outputs); }

fr_status fr_open_group_space(fr_run *run, const fr_groups *groups, int64_t rows,
                              fr_group_space *w) {
    const fr_problem *model = groups->model;
    const fr_data *data = model->data;
    const int64_t length = fr_padded(rows) + FR_PAD, columns = data->x->columns;
    fr_panel *p = &w->panel;
    *w = (fr_group_space){.groups = groups,
                          .totals = fr_doubles(run, count_classes(model)),
                          .places = fr_doubles(run, count_classes(model))};
    p->targets = data->targets, p->intercept = model->intercept;
    p->rounding = 2 * fr_input_rounding(data->x);
    p->y = fr_alloc_unset(run, length * data->targets, sizeof(double));
    p->weight = fr_alloc_unset(run, length, sizeof(double));
    if (data->offset) p->offset = fr_alloc_unset(run, length, sizeof(double));
    if (!uses_panels(groups)) return run->status;
    const int64_t most = fr_min(columns + 3, FR_PANEL_WIDTH + 2);
    const int64_t entries = fr_min(most * rows, PANEL_ENTRIES) + most * 2 * FR_PAD;
    p->columns = fr_alloc_unset(run, entries, sizeof(double));
    p->matrix = fr_alloc_unset(run, FR_PANEL_WIDTH * FR_PANEL_WIDTH, sizeof(double));
    return run->status;
}

/* Copies the group's rows of `values`, which have `width` items each, and pads the copy. */
FR_INLINE void gather(bool bytes, int64_t width, const void *values, const fr_design *x,
                      int64_t more, double *out) {
    const int64_t *index = x->index, rows = x->rows, size = bytes ? 1 : 8 * width;
    fr_zero(out + fr_padded(rows) - FR_PAD, FR_PAD);
    for (int64_t i = 0; i < rows; i++) {
        const char *ahead =
            (const char *)values + index[fr_min(i + ROWS_AHEAD, rows + more - 1)] * size;
        for (int64_t at = 0; at < size; at += 64) __builtin_prefetch(ahead + at);
        if (width > 1) __builtin_prefetch(ahead + size - 1);
        for (int64_t k = 0, at = index[i] * width; k < width; k++, at++)
            out[i * width + k] =
                bytes ? ((const uint8_t *)values)[at] : ((const double *)values)[at];
    }
}

static void gather_vectors(fr_group_space *w, const fr_design *x, int64_t more) {
    const fr_data *data = w->groups->model->data;
    fr_panel *p = &w->panel;
    p->rows = x->rows, p->weighted = data->weights, p->total = (double)x->rows;
    if (data->targets > 1)
        gather(false, data->targets, data->y, x, more, p->y);
    else if (data->y_bytes)
        gather(true, 1, data->y, x, more, p->y);
    else
        gather(false, 1, data->y, x, more, p->y);
    if (data->offset) gather(false, 1, data->offset, x, more, p->offset);
    if (data->weights) {
        gather(false, 1, data->weights, x, more, p->weight);
        p->total = fr_linalg()->sum(p->weight, x->rows);
    } else {
        for (int64_t i = w->ones; i < x->rows; i++) p->weight[i] = 1;
        fr_zero(p->weight + x->rows, FR_PAD);
        w->ones = x->rows;
    }
}

/* Numbers the classes that have weight from zero, balances them if asked, and counts them. */
static int64_t prepare_classes(fr_group_space *w) {
    const fr_groups *groups = w->groups;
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

/* Moves the coefficients of the `present` classes to their rows among all classes. */
static void spread_classes(const fr_group_space *w, int64_t present, double *coef) {
    const int64_t width = 1 + w->groups->model->data->x->columns;
    for (int64_t k = w->groups->model->family.outputs - 1; k >= 0; k--) {
        /* Of two classes, only the second has coefficients. */
        const int64_t from = w->totals[k] > 0 ? (int64_t)w->places[k] - (present == 2) : -1;
        if (from < 0) fr_zero(coef + k * width, width);
        if (from >= 0 && from != k) fr_copy(coef + from * width, coef + k * width, width);
        if (!(w->totals[k] > 0)) coef[k * width] = -INFINITY;
    }
}

/* Whether the group's y suits the engine's losses, which work best on y of about 1. */
static bool has_moderate_targets(const fr_panel *p) {
    double size = 0;
    for (int64_t i = 0; i < p->rows; i++) size += p->weight[i] * fabs(p->y[i]);
    size /= p->total;
    return size == 0 || (size > 1 / LARGEST_TARGET && size < LARGEST_TARGET);
}

static bool try_panel(fr_group_space *w, const fr_problem *model, const fr_group *group) {
    const fr_design *x = &group->x;
    const fr_groups *groups = w->groups;
    fr_panel *p = &w->panel;
    if (x->ops->sparse || model->family.outputs > p->targets ||
        !fr_fits_panel(groups, x->rows, x->columns))
        return false;
    p->width = 1 + x->columns;
    p->alpha = model->penalty.l2 * (model->penalty.for_sum ? 1 : p->total);
    fr_panels()->load(p, x, group->more);
    if (fr_is_least_squares(groups)) return fr_panels()->least_squares(p, group->coef);
    *group->iterations = groups->settings.options.max_iterations;
    return fr_panels()->newton(p, model->family, group->coef, group->iterations);
}

static fr_group_outcome use_engine(fr_group_space *w, fr_run *run, fr_problem model,
                                   const fr_group *group) {
    const fr_design *x = &group->x;
    double *coef = group->coef;
    const fr_groups *groups = w->groups;
    const fr_panel *p = &w->panel;
    const int64_t size = model.family.outputs * (1 + x->columns);
    fr_data data = fr_weighted_data(x, p->weighted ? p->weight : NULL);
    data.y = p->y, data.targets = p->targets, data.offset = p->offset;
    model.data = &data;
    if (fr_is_least_squares(groups)) {
        fr_least_squares problem = {.data = &data,
                                    .alpha =
                                        model.penalty.l2 * (model.penalty.for_sum ? 1 : p->total),
                                    .intercept = model.intercept};
        fr_ls_result direct = {0};
        if (fr_solve_least_squares(run, &problem, coef, &direct)) return FR_GROUP_NOT_FINITE;
        if (direct.solved) return FR_GROUP_FITTED;
        if (p->targets > 1) return FR_GROUP_DEFERRED;
    }
    fr_result found;
    fr_zero(coef, size);
    if (fr_fit(run, &model, &groups->settings, coef, &found)) return FR_GROUP_NOT_FINITE;
    *group->iterations = fr_max(1, found.search.iterations);
    if (found.separation) {
        fr_copy(found.separation, coef, size);
        return FR_GROUP_SEPARATED;
    }
    if (found.search.nearly_singular) return FR_GROUP_STALLED;
    if (found.search.outcome == FR_CONVERGED) return FR_GROUP_FITTED;
    return found.search.outcome == FR_ITERATION_LIMIT ? FR_GROUP_ITERATION_LIMIT : FR_GROUP_STALLED;
}

static fr_group_outcome solve(fr_group_space *w, fr_run *run, const fr_problem *model,
                              fr_group group) {
    const fr_design *x = &group.x;
    if (try_panel(w, model, &group)) return FR_GROUP_FITTED;
    /* The engine reads X many times, and here each value lies in a cache line of its own. */
    const bool scattered =
        x->index && !x->ops->sparse && (x->column_starts || x->column_stride != 1);
    if (scattered && x->rows * x->columns <= COPIED_ENTRIES && fr_gather_rows(run, &group.x))
        return FR_GROUP_NOT_FINITE;
    return use_engine(w, run, *model, &group);
}

/* Solves for the columns that a small sparse group uses. */
static fr_group_outcome solve_compacted(fr_group_space *w, fr_run *run, const fr_problem *model,
                                        fr_group group) {
    fr_group own = {.iterations = group.iterations};
    const fr_design *x = &own.x;
    const int64_t *kept;
    if (fr_compact_rows(run, &group.x, &own.x, &kept)) return FR_GROUP_NOT_FINITE;
    /* Only a dense design has the direct method for more columns than rows. */
    const bool wide = fr_is_least_squares(w->groups) && x->columns > x->rows &&
                      x->rows * x->columns <= COPIED_ENTRIES;
    if (wide || fr_fits_panel(w->groups, x->rows, x->columns)) fr_expand_rows(run, &own.x);
    own.coef = fr_doubles(run, model->family.outputs * (1 + x->columns));
    if (run->status) return FR_GROUP_NOT_FINITE;
    const fr_group_outcome outcome = solve(w, run, model, own);
    for (int64_t k = 0; k < model->family.outputs; k++) {
        const double *found = own.coef + k * (1 + x->columns);
        double *coef = group.coef + k * (1 + group.x.columns);
        coef[0] = found[0];
        for (int64_t j = 0; j < x->columns; j++) coef[1 + kept[j]] = found[1 + j];
    }
    return outcome;
}

fr_group_outcome fr_fit_group(fr_run *run, fr_group_space *w, fr_group group) {
    const fr_groups *groups = w->groups;
    const fr_design *x = &group.x;
    fr_problem model = *groups->model;
    int64_t present = 0;

    gather_vectors(w, x, group.more);
    if (!(w->panel.total > 0)) return FR_GROUP_NO_WEIGHT;
    if (!isfinite(w->panel.total)) return FR_GROUP_DEFERRED;
    if (groups->labels) {
        present = prepare_classes(w);
        if (present < 2) return FR_GROUP_ONE_CLASS;
        model.family.outputs = present == 2 ? 1 : present;
        if (present == 2 && groups->model->family.outputs > 1)
            model.family.loss = fr_loss_named("logistic");
    } else if (model.family.link == FR_LOG_LINK && !has_moderate_targets(&w->panel)) {
        return FR_GROUP_DEFERRED;
    }
    *group.iterations = 1;
    const bool per_column = model.penalty.factor || model.penalty.lower || model.penalty.upper;
    const fr_group_outcome outcome = x->ops->sparse && !group.large && !per_column
                                         ? solve_compacted(w, run, &model, group)
                                         : solve(w, run, &model, group);
    if (outcome != FR_GROUP_FITTED) return outcome;
    if (!isfinite(fr_linalg()->sum(group.coef, model.family.outputs * (1 + x->columns))))
        return FR_GROUP_NOT_FINITE;
    if (groups->labels && groups->model->family.outputs > 1) spread_classes(w, present, group.coef);
    return FR_GROUP_FITTED;
}
