/* Iterative refinement: the residuals of the data themselves, solved with the rounded factor. */
#include "lstsq/ls_system.h"

#include <float.h>
#include <math.h>

static const double ACCURACY = 1e-13; /* relative to the length of the scaled coefficients */
/* Up to so many entries, passes in double-double cost microseconds, and every digit is refined. */
enum { FREE_ENTRIES = 4096 };
enum { MOST_PASSES = 12 };
/* A correction that is not this much smaller than the one before is rounding. */
static const double LEAST_PROGRESS = 0.7;

typedef struct {
    const ls_system *s;
    int64_t count;
    bool against_y; /* otherwise against zero */
    double *coef, *intercept;
} plain_job;

/* The sum is of w r^2 and of w r for each vector, then of w r d for each column and vector. */
static void visit_plain(void *context, fr_block *block, double *sum) {
    const plain_job *job = context;
    const fr_standardisation *y_standardisation = &job->s->y_standardisation;
    const int64_t count = job->count, ld = block->ld;
    double *z = block->arrays, *wr = z + count * ld;
    block->x->ops->linear_predictor(block, job->coef, job->intercept, count, z);
    if (job->against_y) fr_block_targets(job->s->data, block, wr);
    for (int64_t k = 0; k < count; k++) {
        double *r = z + k * ld, *out = wr + k * ld;
        if (job->against_y) {
            const double shift = y_standardisation->shift[k], scale = y_standardisation->scale[k];
            for (int64_t i = 0; i < ld; i++) r[i] -= (out[i] - shift) * scale;
        }
        for (int64_t i = 0; block->weighted && i < ld; i++) r[i] = block->weight[i] > 0 ? r[i] : 0;
        for (int64_t i = 0; i < ld; i++) out[i] = -r[i] * block->weight[i];
        sum[k] -= fr_dot(r, out, ld);
        sum[count + k] += fr_block_sum(block, out);
    }
    block->x->ops->transposed(block, wr, count, sum + fr_padded(2 * count));
}

/* For `count` vectors in the units of X: out[k] = (1, d)' W r, and squares[k] = r' W r. */
static fr_status plain_residuals(const ls_system *s, const double *vectors, int64_t count,
                                 bool against_y, double *out, double *squares) {
    const int64_t width = s->width, stride = fr_output_stride(count);
    const int64_t by_column = fr_padded(width) * stride;
    fr_allocation *mark = fr_mark(s->run);
    plain_job job = {s, count, against_y, fr_doubles(s->run, by_column), fr_doubles(s->run, count)};
    fr_pass pass = {.data = s->data,
                    .standardisation = &s->standardisation,
                    .outputs = count,
                    .arrays = 2 * count,
                    .row_work = fr_products_work(s->data->x, count),
                    .size = fr_padded(2 * count) + by_column,
                    .context = &job,
                    .visit = visit_plain};
    double *sum = fr_doubles(s->run, pass.size);
    FR_TRY(s->run->status);
    for (int64_t k = 0; k < count; k++) job.intercept[k] = vectors[k * width];
    fr_linalg()->transpose(vectors + 1, width, job.coef, stride, count, width - 1);
    FR_TRY(fr_run_pass(s->run, &pass, sum));
    for (int64_t k = 0; k < count; k++) {
        if (squares) squares[k] = sum[k];
        out[k * width] = sum[count + k];
    }
    fr_linalg()->transpose(sum + fr_padded(2 * count), stride, out + 1, width, width - 1, count);
    fr_release(s->run, mark);
    return FR_OK;
}

typedef struct {
    const ls_system *s;
    int64_t target, room;
    fr_exact coef; /* negated, as is the intercept */
    fr_dd intercept;
} exact_job;

/* The sum is two arrays, high and low, of w r x for each column and then of w r. */
static void visit_exact(void *context, fr_block *block, double *sum) {
    const exact_job *job = context;
    const int64_t ld = block->ld, last = job->room - 1;
    fr_exact r = {block->arrays, block->arrays + ld};
    double *y = r.low + ld;
    for (int64_t i = 0; i < ld; i++) r.high[i] = job->intercept.high, r.low[i] = job->intercept.low;
    block->x->ops->exact_linear_predictor(block, job->coef, r);
    fr_block_targets(job->s->data, block, y);
    fr_scale(job->s->y_standardisation.scale[job->target], y + job->target * ld, y, ld);
    ls_exact()->weigh(ld, y, block->weight, r);
    block->x->ops->exact_transposed(block, r, (fr_exact){sum, sum + job->room});
    double high = sum[last], low = sum[job->room + last] + fr_block_sum(block, r.low);
    for (int64_t i = 0; i < block->rows; i++) {
        fr_dd total = fr_two_sum(high, r.high[i]);
        high = total.high, low += total.low;
    }
    sum[last] = high, sum[job->room + last] = low;
}

static void merge_exact(void *context, double *total, double *part) {
    const int64_t room = ((const exact_job *)context)->room;
    for (int64_t j = 0; j < room; j++) {
        fr_dd sum = fr_dd_add((fr_dd){total[j], total[room + j]}, (fr_dd){part[j], part[room + j]});
        total[j] = sum.high, total[room + j] = sum.low;
    }
}

static void carry_plain(fr_message *message, void *context) {
    plain_job *job = fr_carry_room(message, context, sizeof *job);
    ls_carry(message, &job->s);
    FR_CARRY(message, job->count), FR_CARRY(message, job->against_y);
    fr_carry_doubles(message, &job->coef, fr_padded(job->s->width) * fr_output_stride(job->count));
    fr_carry_doubles(message, &job->intercept, job->count);
}

static void carry_exact(fr_message *message, void *context) {
    exact_job *job = fr_carry_room(message, context, sizeof *job);
    ls_carry(message, &job->s);
    FR_CARRY(message, job->target), FR_CARRY(message, job->room), FR_CARRY(message, job->intercept);
    fr_carry_doubles(message, &job->coef.high, job->room);
    fr_carry_doubles(message, &job->coef.low, job->room);
}

const fr_remote_task ls_refine_tasks[] = {
    {visit_plain, NULL, carry_plain}, {visit_exact, merge_exact, carry_exact}, {0}};

fr_dd ls_raw_intercept(const ls_system *s, int64_t target, const fr_dd *coef) {
    fr_dd sum = fr_dd_add(
        coef[0],
        (fr_dd){s->y_standardisation.shift[target] * s->y_standardisation.scale[target], 0});
    for (int64_t j = 1; j < s->width; j++)
        sum = fr_dd_add_product(sum, -s->standardisation.shift[j - 1], coef[j]);
    return sum;
}

/* out = (1, d)' W r less the penalty's gradient, from the raw data in double-double. */
static fr_status exact_residuals(const ls_system *s, int64_t target, const fr_dd *coef,
                                 double *out) {
    const int64_t room = fr_padded(s->width) + FR_PAD;
    fr_allocation *mark = fr_mark(s->run);
    double *sum = fr_doubles(s->run, 4 * room);
    FR_TRY(s->run->status);
    fr_dd intercept = ls_raw_intercept(s, target, coef);
    exact_job job = {
        s, target, room, {sum + 2 * room, sum + 3 * room}, {-intercept.high, -intercept.low}};
    for (int64_t j = 1; j < s->width; j++)
        job.coef.high[j - 1] = -coef[j].high, job.coef.low[j - 1] = -coef[j].low;
    fr_pass pass = {.data = s->data,
                    .standardisation = &s->standardisation,
                    .outputs = 1,
                    .arrays = 2 + s->targets,
                    .row_work = 3 * fr_products_work(s->data->x, 1),
                    .size = 2 * room,
                    .context = &job,
                    .visit = visit_exact,
                    .merge = merge_exact};
    FR_TRY(fr_run_pass(s->run, &pass, sum));
    fr_dd total = fr_two_sum(sum[room - 1], sum[2 * room - 1]);
    out[0] = total.high;
    for (int64_t j = 1; j < s->width; j++) {
        fr_dd gradient = fr_two_sum(sum[j - 1], sum[room + j - 1]);
        gradient = fr_dd_add_product(gradient, -s->standardisation.shift[j - 1], total);
        out[j] = fr_dd_add_product(gradient, -ls_alpha(s, j), coef[j]).high;
        /* For a constant column this is all rounding, which its offset would carry into the
         * intercept. */
        if (coef[j].high == 0 && sqrt(ls_alpha(s, j)) * ls_unit(s, j) > 1 - 1e-15) out[j] = 0;
    }
    fr_release(s->run, mark);
    return FR_OK;
}

/* Turns (1, d)' W r into the equilibrated correction that it calls for. */
static void solve_correction(const ls_system *s, double *v) {
    for (int64_t j = 0; j < s->width; j++) v[j] *= ls_unit(s, j);
    if (!s->intercept) v[0] = 0;
    fr_solve_lower(&s->factor, v);
    fr_solve_upper(&s->factor, v);
}

fr_status ls_refine_null_vectors(ls_system *s, double *vectors, int64_t count, double *norms) {
    const int64_t width = s->width;
    fr_allocation *mark = fr_mark(s->run);
    double *raw = fr_doubles(s->run, count * width), *gradients = fr_doubles(s->run, count * width);
    FR_TRY(s->run->status);
    for (int pass = 0; pass < 3; pass++) {
        for (int64_t at = 0; at < count * width; at++)
            raw[at] = vectors[at] * ls_unit(s, at % width);
        FR_TRY(plain_residuals(s, raw, count, false, gradients, norms));
        double largest = 0;
        for (int64_t k = 0; k < count; k++) {
            double *correction = gradients + k * width;
            solve_correction(s, correction);
            fr_axpy(1, correction, vectors + k * width, width);
            norms[k] = sqrt(norms[k]);
            largest = fmax(largest, norms[k]);
        }
        if (largest < 1e-14) break;
    }
    fr_release(s->run, mark);
    return FR_OK;
}

/* How one target's refinement stands. Lengths are equilibrated. */
typedef struct {
    double error, allowed, last_correction;
    double length; /* of the slopes before refinement */
    bool exact;    /* residuals in double would themselves err too much */
} progress;

/* The raw intercept gathers the slopes' errors, each times its column's mean. This is how many
 * times their length it may err by. `v` is scratch. */
static double intercept_sensitivity(const ls_system *s, double *v) {
    const fr_factor *f = &s->factor;
    double means = 1, leverage = 0;
    v[0] = 1;
    for (int64_t j = 1; j < s->width; j++) {
        v[j] = -s->standardisation.shift[j - 1] * ls_unit(s, j) * sqrt(s->weight);
        /* The factor's first row holds what the shift left of the mean. */
        if (!fr_dropped(f, j)) means += pow(f->r[j] * f->r[0] - v[j], 2);
    }
    /* The errors lie mostly where the data is thin, and the means may have little part there. */
    fr_solve_lower(f, v);
    for (int64_t j = 0; j < s->width; j++) leverage += fr_dropped(f, j) ? 0 : v[j] * v[j];
    return sqrt(fmin(means, 16 * leverage / s->condition));
}

static progress assess(const ls_system *s, int64_t target, const fr_dd *coef, double sensitivity) {
    const fr_design *x = s->data->x;
    double squares = 0;
    for (int64_t j = 1; j < s->width; j++)
        squares += fr_dropped(&s->factor, j) ? 0 : pow(coef[j].high / ls_unit(s, j), 2);
    double length = sqrt(squares), y_norm = s->y_norm[target];
    /* The intercept is wanted to its own digits, or to those of the noise if it is smaller. */
    double intercept = fabs(ls_raw_intercept(s, target, coef).high) * sqrt(s->weight);
    double allowed =
        ACCURACY * fmin(length, fmax(intercept, s->residual_norm[target]) / sensitivity);
    double averaging = fmin(1, 4 * sqrt((double)s->width / (double)x->rows));
    double plain_error =
        DBL_EPSILON * averaging * (sqrt(s->condition) * length + s->condition * y_norm);
    if (x->thorough || x->rows * s->width * s->targets <= FREE_ENTRIES) allowed *= 1e-5;
    return (progress){.error = s->rounding * s->condition * (2 * length + averaging * y_norm),
                      .allowed = fmax(allowed, 1e-24 * y_norm),
                      .last_correction = INFINITY,
                      .length = length,
                      .exact = plain_error > allowed};
}

/* Adds a correction, and estimates the error that it leaves. Returns false if it did not shrink. */
static bool correct(const ls_system *s, const double *correction, fr_dd *coef, progress *p) {
    double length = sqrt(fr_dot(correction, correction, s->width));
    double ratio = length / p->last_correction;
    if (!(ratio < LEAST_PROGRESS)) return false;
    for (int64_t j = 0; j < s->width; j++)
        coef[j] = fr_dd_add(coef[j], (fr_dd){correction[j] * ls_unit(s, j), 0});
    /* The bound assumes that roundings line up. The first correction shows how far they did. */
    const double bound = 4 * s->rounding * s->error_gain;
    const double contraction = fmax(bound / 8, fmin(bound, 16 * length / p->length));
    p->error = length * fmin(1, ratio > 0 ? fmax(4 * ratio, bound) : contraction);
    p->last_correction = length;
    return true;
}

fr_status ls_refine(ls_system *s, fr_dd *coef, bool forced, bool *converged) {
    const int64_t width = s->width, targets = s->targets, size = width * targets;
    fr_allocation *mark = fr_mark(s->run);
    progress *each = fr_alloc(s->run, targets, sizeof *each);
    double *rounded = fr_doubles(s->run, 2 * size);
    FR_TRY(s->run->status);
    double *gradients = rounded + size;
    const double sensitivity = intercept_sensitivity(s, gradients);
    for (int64_t k = 0; k < targets; k++) {
        each[k] = assess(s, k, coef + k * width, sensitivity);
        if (forced) each[k].error = INFINITY;
    }
    *converged = true;
    for (int pass = 0; pass < MOST_PASSES; pass++) {
        bool open = false, plain = false;
        for (int64_t k = 0; k < targets; k++) {
            open |= each[k].error > each[k].allowed;
            plain |= each[k].error > each[k].allowed && !each[k].exact;
        }
        if (!open) break;
        if (plain) {
            for (int64_t at = 0; at < size; at++) rounded[at] = coef[at].high;
            FR_TRY(plain_residuals(s, rounded, targets, true, gradients, NULL));
        }
        for (int64_t k = 0; k < targets; k++) {
            progress *p = &each[k];
            if (!(p->error > p->allowed)) continue;
            fr_dd *own = coef + k * width;
            double *gradient = gradients + k * width;
            if (p->exact) FR_TRY(exact_residuals(s, k, own, gradient));
            for (int64_t j = 0; !p->exact && j < width; j++) {
                own[j].low = 0;
                if (j) gradient[j] -= ls_alpha(s, j) * own[j].high;
            }
            solve_correction(s, gradient);
            if (!correct(s, gradient, own, p) || pass == MOST_PASSES - 1) {
                *converged &= p->error <= fmax(1e3 * p->allowed, ACCURACY * s->y_norm[k]);
                p->error = 0;
            }
        }
    }
    fr_release(s->run, mark);
    return FR_OK;
}
