#include "glm/lasso.h"

/* Passes over X that a fit by working sets takes, and that each further penalty adds. */
static const double FIRST_PASSES = 20, FURTHER_PASSES = 3;
enum { MOST_COLUMNS = 4096, MOST_BATCH = 104, BATCH_DOUBLES = 1 << 20 };

static bool covariance_pays(const fr_run *run, const fr_data *data, int64_t solves) {
    const fr_design *x = data->x;
    const double rows = (double)x->rows, square = (double)x->columns * (double)x->columns;
    if (x->columns > MOST_COLUMNS || 8 * square * (run->threads + 4) > run->memory_limit / 2)
        return false;
    double passes = (double)data->targets * (FIRST_PASSES + FURTHER_PASSES * (double)(solves - 1));
    return rows * fr_gram_work(x, false) + 20 * square <=
           passes * (rows * fr_products_work(x, 1) + 3e4);
}

fr_status fr_lasso_init(fr_run *run, const fr_data *data, bool intercept, int64_t solves,
                        fr_lasso *s) {
    *s = (fr_lasso){.run = run, .data = data, .intercept = intercept, .target = -1};
    FR_TRY(fr_l1_result(run, INT64_MAX, &s->result));
    s->by_covariance = covariance_pays(run, data, solves);
    return s->by_covariance ? fr_covariance_init(run, data, intercept, &s->covariance) : FR_OK;
}

/* Readies the search by working sets for a target. `afresh` puts it at the null model. */
static fr_status turn_to(fr_lasso *s, int64_t target, bool afresh) {
    const fr_data *data = s->data;
    if (s->target == target && (s->search.cold || !afresh)) return FR_OK;
    if (s->target >= 0) fr_release(s->run, s->mark);
    s->mark = fr_mark(s->run);
    s->target = target, s->column = *data, s->column.targets = 1;
    if (data->targets > 1) {
        s->column.y = s->y = fr_alloc_unset(s->run, data->x->rows, sizeof(double));
        FR_TRY(s->run->status);
        for (int64_t i = 0; i < data->x->rows; i++)
            s->y[i] = ((const double *)data->y)[i * data->targets + target];
    }
    fr_glm model = {
        .data = &s->column, .loss = fr_squared_loss(), .outputs = 1, .intercept = s->intercept};
    return fr_l1_init(s->run, &model, &s->search);
}

fr_status fr_lasso_threshold(fr_lasso *s, bool positive, double *l1) {
    const double *gradient, *scale;
    double y_scale = 1;
    if (s->by_covariance) {
        fr_covariance_start(&s->covariance, 0);
        gradient = s->covariance.gradient, scale = s->covariance.system.standardisation.scale;
        y_scale = s->covariance.system.y_standardisation.scale[0];
    } else {
        FR_TRY(turn_to(s, 0, true));
        FR_TRY(fr_l1_evaluate(&s->search));
        gradient = s->search.at.gradient + 1, scale = s->search.whole.columns.standardisation.scale;
    }
    *l1 = 0;
    for (int64_t j = 0; j < s->data->x->columns; j++) {
        if (scale[j] > 0)
            *l1 = fmax(*l1, (positive ? -gradient[j] : fabs(gradient[j])) / scale[j] / y_scale);
    }
    return FR_OK;
}

/* The dual point is the residual, shrunk until it is feasible. Without an L1 term there is nothing
 * to shrink it into, and the subgradient stands in. */
static double duality_gap(const fr_penalty *p, bool has_l1, const double *x, const double *gradient,
                          double loss) {
    double shrink = 1, product = 0, ridge = 0, squares = 0;
    for (int64_t j = 0; j < p->size; j++) {
        double slope = gradient[j] + p->ridge[j] * x[j];
        if (!fr_kinked(p, j)) continue;
        if (slope != 0) shrink = fmin(shrink, (slope < 0 ? p->up[j] : p->down[j]) / fabs(slope));
        product += slope * x[j], ridge += p->ridge[j] * x[j] * x[j] / 2;
        squares +=
            pow(fr_subgradient(p, j, x[j], gradient[j]), 2) / (p->ridge[j] ? p->ridge[j] : 1);
    }
    if (!has_l1) return squares / 2;
    double l1 = fr_penalty_change(p, NULL, x) - ridge;
    return fmax(0, (loss + ridge) * pow(1 - shrink, 2) + l1 + shrink * product);
}

fr_status fr_lasso_fit(fr_lasso *s, int64_t target, fr_strength strength, bool warm,
                       const fr_options *options, double *coef) {
    if (s->by_covariance) {
        fr_covariance *c = &s->covariance;
        bool finished;
        fr_covariance_start(c, target);
        FR_TRY(fr_covariance_solve(c, strength, options->tolerance, coef, &finished));
        if (finished && !fr_covariance_is_coarse(c)) {
            const double unit = 1 / c->system.y_standardisation.scale[target];
            double gap = duality_gap(&c->penalty, strength.l1 > 0, c->x, c->gradient, c->loss);
            s->duality_gap = gap * unit * unit;
            s->result.outcome = FR_CONVERGED, s->result.iterations = 1, s->result.gap = 0;
            *s->result.curve = (c->loss + fr_penalty_change(&c->penalty, NULL, c->x)) * unit * unit;
            if (options->observe && options->observe(options->host, *s->result.curve))
                s->run->status = FR_INTERRUPTED;
            return s->run->status;
        }
        warm = true; /* gradients from the data itself refine it */
    }
    fr_l1 *search = &s->search;
    FR_TRY(turn_to(s, target, !warm));
    FR_TRY(fr_l1_solve(search, strength, warm ? coef : NULL, *options, &s->result));
    FR_TRY(fr_l1_evaluate(search));
    s->duality_gap = duality_gap(&search->penalty, strength.l1 > 0, search->at.x,
                                 search->at.gradient, search->at.value);
    fr_l1_coefficients(search, coef);
    return FR_OK;
}

/* Fits that wait to be scored in one pass. */
typedef struct {
    const fr_data *data;
    fr_standardisation standardisation;
    int64_t count;
    double *slopes, *intercepts;
} batch;

/* The sum is each fit's weighted squared error, and then the weight. */
static void visit_errors(void *context, fr_block *block, double *sum) {
    const batch *b = context;
    const int64_t ld = block->ld;
    double *y = block->arrays, *weighted = y + ld, *z = weighted + ld;
    fr_block_targets(b->data, block, y);
    block->x->ops->linear_predictor(block, b->slopes, b->intercepts, b->count, z);
    for (int64_t k = 0; k < b->count; k++, z += ld) {
        fr_axpy(-1, y, z, ld);
        for (int64_t i = 0; block->weighted && i < ld; i++) {
            if (!(block->weight[i] > 0)) z[i] = 0;
            weighted[i] = block->weight[i] * z[i];
        }
        sum[k] += fr_dot(block->weighted ? weighted : z, z, ld);
    }
    sum[b->count] += fr_block_sum(block, block->weight);
}

static fr_status score(fr_run *run, batch *b, double *errors) {
    double sum[MOST_BATCH + 1];
    fr_pass pass = {.data = b->data,
                    .standardisation = &b->standardisation,
                    .outputs = b->count,
                    .arrays = 2 + b->count,
                    .row_work = fr_products_work(b->data->x, b->count),
                    .size = b->count + 1,
                    .context = b,
                    .visit = visit_errors};
    FR_TRY(fr_run_pass(run, &pass, sum));
    fr_scale(1 / sum[b->count], sum, errors, b->count);
    return FR_OK;
}

static fr_status step_along(fr_lasso *s, fr_strength strength, const fr_options *options,
                            double *coef, bool *finished) {
    if (s->by_covariance)
        return fr_covariance_solve(&s->covariance, strength, options->tolerance, coef, finished);
    FR_TRY(fr_l1_solve(&s->search, strength, NULL, *options, &s->result));
    fr_l1_coefficients(&s->search, coef);
    *finished = s->result.outcome == FR_CONVERGED;
    return FR_OK;
}

fr_status fr_lasso_path(fr_lasso *s, fr_strength unit, const double *alphas, int64_t count,
                        const fr_options *options, const fr_data *held_out, double *errors,
                        int64_t *unfinished) {
    const int64_t columns = s->data->x->columns;
    int64_t room = fr_min(MOST_BATCH, BATCH_DOUBLES / columns / FR_PAD * FR_PAD);
    room = fr_clamp(room, 1, count);
    if (s->target >= 0) fr_release(s->run, s->mark);
    s->target = -1;
    fr_allocation *mark = fr_mark(s->run);
    batch b = {.data = held_out,
               .slopes = fr_doubles(s->run, fr_padded(columns) * fr_output_stride(room)),
               .intercepts = fr_doubles(s->run, room)};
    double *coef = fr_doubles(s->run, 1 + columns);
    FR_TRY(fr_no_standardisation(s->run, columns, &b.standardisation));
    if (s->by_covariance)
        fr_covariance_start(&s->covariance, 0);
    else
        FR_TRY(turn_to(s, 0, true));

    *unfinished = 0;
    for (int64_t first = 0; first < count; first += room) {
        b.count = fr_min(room, count - first);
        const int64_t stride = fr_output_stride(b.count);
        if (b.count < room) fr_zero(b.slopes, fr_padded(columns) * stride);
        for (int64_t k = 0; k < b.count; k++) {
            const double alpha = alphas[first + k];
            fr_strength strength = {alpha * unit.l1, alpha * unit.l2, unit.positive};
            bool finished;
            FR_TRY(step_along(s, strength, options, coef, &finished));
            *unfinished += !finished;
            b.intercepts[k] = coef[0];
            for (int64_t j = 0; j < columns; j++) b.slopes[j * stride + k] = coef[1 + j];
        }
        FR_TRY(score(s->run, &b, errors + first));
    }
    fr_release(s->run, mark);
    s->target = -1;
    return FR_OK;
}
