/* The ladder of direct methods. Each rung is tried only if the one before cannot be trusted:
 *
 *   1. normal equations multiplied out in float32, for many columns, and refined;
 *   2. normal equations in float64, refined if a condition estimate asks for it;
 *   3. Householder QR, which also decides the rank, and refinement.
 *
 * The first two accept dependent columns if a pass over the data confirms them. */
#include "linalg/projection.h"
#include "lstsq/ls_system.h"

#include <math.h>

/* Refinement gains at least three digits a pass while condition * rounding stays below this. */
static const double WORST_CONTRACTION = 1e-3;
/* The relative error allowed in sufficient statistics, which are never refined. */
static const double STATISTICS_ERROR = 1e-12;
/* A dependent column's pivot is the rounding times the squared length of its null vector, which is
 * long if the column has a small part in the dependence. Pivots are dropped up to each of these. */
static const double SUSPECT_PIVOTS[] = {1e-9, 1e-6, 1e-4};
/* A sample of the rows tells whether float32 will do. In it, exact dependence proves nothing, and
 * the condition number comes out a few times too high. */
static const double SAMPLE_DEPENDENCE = 1e-11, SAMPLE_CONDITION = 3e4;
enum {
    LEAST_STRIDE = 32,         /* a sample of more than one row in this many costs too much */
    FLOAT32_COLUMNS = 64,      /* from which float32 saves more than its refinement costs */
    WIDE_COLUMNS = 128,        /* from which wide data is solved through its rows */
    SPARSE_COLUMNS = 1024,     /* up to which sparse data is always solved directly */
    WIDE_DENSE_COLUMNS = 4096, /* the same, where dense data's rows could not solve it */
    MOST_COLUMNS = 16384,      /* whose factor takes 2 GiB */
    ITERATIVE_PRODUCTS = 200   /* with X, that an iterative solve is expected to take */
};

typedef struct {
    ls_system s;
    fr_dd *coef;
    double *noise;        /* the rounding in each equilibrated column */
    double *null_vectors; /* equilibrated */
    int64_t null_count;
    double *spare;      /* `width` of scratch, and then the right sides of each target */
    double worst_error; /* the most that the condition times the rounding may be */
    double least_pivot; /* a column with less is dropped, if rounding does not drop it anyway */
    bool factor_only;   /* no coefficients are wanted */
} solve;

/* Sets the relative rounding error of each column, and returns the largest. With a penalty the
 * problem is well posed, and only our own rounding counts.
 */
static double set_noise(solve *v) {
    const ls_system *s = &v->s;
    const fr_design *x = s->data->x;
    double own = ls_qr_rounding(s), largest = own;
    const double input = 2 * fr_input_rounding(x);
    v->noise[0] = own;
    for (int64_t j = 1; j < s->width; j++) {
        double offset = fabs(s->standardisation.shift[j - 1] * ls_unit(s, j)) * sqrt(s->weight);
        v->noise[j] = own;
        if (ls_alpha(s, j) == 0)
            v->noise[j] += input * (1 + offset) + (x->rounding ? 2 * x->rounding[j - 1] : 0);
        if (!fr_dropped(&s->factor, j)) largest = fmax(largest, v->noise[j]);
    }
    return largest;
}

static double noise_along(const solve *v, const double *vector) {
    double squares = 0;
    for (int64_t j = 0; j < v->s.width; j++) squares += pow(vector[j] * v->noise[j], 2);
    return sqrt(squares);
}

/* A column of zeros is left out: its coefficient is zero already. */
static fr_status find_null_vectors(solve *v) {
    const fr_factor *f = &v->s.factor;
    v->null_count = 0;
    if (f->rank == f->size) return FR_OK;
    v->null_vectors = fr_doubles(v->s.run, (f->size - f->rank) * f->size);
    for (int64_t j = 0; j < f->size; j++) {
        FR_TRY(fr_poll(v->s.run));
        if (!fr_dropped(f, j)) continue;
        double *vector = v->null_vectors + v->null_count * f->size;
        fr_null_vector(f, j, vector);
        v->null_count += fr_linalg()->largest(vector, j) > 0;
    }
    return FR_OK;
}

/* Moves the solution along the null vectors to the one of minimum norm. */
static fr_status take_minimum_norm(solve *v) {
    ls_system *s = &v->s;
    const int64_t width = s->width, size = width * s->targets;
    double *rounded = fr_doubles(s->run, size);
    FR_TRY(s->run->status);
    double least_unit = INFINITY;
    for (int64_t j = 1; j < width; j++) least_unit = fmin(least_unit, ls_unit(s, j));
    for (double *t = v->null_vectors; t < v->null_vectors + v->null_count * width; t += width) {
        /* In the user's units, noise on a column of tiny values would swamp the rest. */
        double noise = noise_along(v, t) * fmin(sqrt(s->condition), 1e3);
        noise = fmin(noise, 1e-3 * fr_linalg()->largest(t, width));
        for (int64_t j = 0; j < width; j++) {
            bool kept = !j || fabs(t[j]) > noise || ls_unit(s, j) < 16 * least_unit;
            t[j] = kept ? t[j] * ls_unit(s, j) : 0;
        }
    }
    for (int64_t at = 0; at < size; at++) rounded[at] = v->coef[at].high;
    FR_TRY(
        fr_project_out(s->run, v->null_vectors, v->null_count, rounded, s->targets, width, width));
    for (int64_t at = 0; at < size; at++) v->coef[at] = (fr_dd){rounded[at], 0};
    return FR_OK;
}

/* Turns the right sides in v->spare from X'y into Q'y. */
static void project_right_sides(solve *v) {
    const ls_system *s = &v->s;
    for (int64_t k = 1; k <= s->targets; k++) {
        double *z = v->spare + k * s->width;
        for (int64_t j = 0; j < s->width; j++) z[j] *= s->factor.unit[j];
        fr_solve_lower(&s->factor, z);
    }
}

/* Finds the coefficients from a factor and its right sides Q'y. */
static fr_status finish(solve *v, bool *converged) {
    ls_system *s = &v->s;
    const fr_factor *f = &s->factor;
    *converged = true;
    if (v->factor_only || !s->targets) return FR_OK;
    for (int64_t k = 0; k < s->targets; k++) {
        fr_copy(v->spare + (k + 1) * s->width, v->spare, s->width);
        double unexplained = s->y_norm[k] * s->y_norm[k];
        for (int64_t j = 0; j < s->width; j++)
            unexplained -= fr_dropped(f, j) ? 0 : v->spare[j] * v->spare[j];
        s->residual_norm[k] = sqrt(fmax(unexplained, 0));
        fr_solve_upper(f, v->spare);
        for (int64_t j = 0; j < s->width; j++)
            v->coef[k * s->width + j] = (fr_dd){v->spare[j] * ls_unit(s, j), 0};
    }
    FR_TRY(ls_refine(s, v->coef, false, converged));
    if (v->null_count == 0) return FR_OK;
    FR_TRY(take_minimum_norm(v));
    /* The null vectors hold only to rounding; this restores the fit. */
    return ls_refine(s, v->coef, true, converged);
}

static fr_status confirm_null_vectors(solve *v, bool *confirmed) {
    ls_system *s = &v->s;
    *confirmed = v->null_count == 0;
    if (*confirmed || s->alpha > 0 || v->null_count > 4 + s->width / 4) return FR_OK;
    double *norms = fr_doubles(s->run, v->null_count);
    FR_TRY(s->run->status);
    FR_TRY(ls_refine_null_vectors(s, v->null_vectors, v->null_count, norms));
    for (int64_t k = 0; k < v->null_count; k++) {
        if (!(norms[k] <= noise_along(v, v->null_vectors + k * s->width))) return FR_OK;
    }
    *confirmed = true;
    return FR_OK;
}

static fr_status factor_normal_equations(solve *v, bool in_float32) {
    ls_system *s = &v->s;
    fr_factor *f = &s->factor;
    FR_TRY(ls_checked_normal_equations(s, in_float32));
    ls_take_right_sides(s, v->spare + s->width);
    fr_equilibrate(f);
    FR_TRY(fr_cholesky(s->run, f, fmax(100 * s->rounding, v->least_pivot)));
    s->error_gain = s->condition = fr_inverse_norm(f, 1, v->spare);
    return FR_OK;
}

static fr_status try_normal_equations(solve *v, bool in_float32, bool *solved) {
    ls_system *s = &v->s;
    *solved = false;
    FR_TRY(factor_normal_equations(v, in_float32));
    double noise = set_noise(v);
    if (s->condition * s->rounding > v->worst_error || s->condition * noise * noise > 0.01)
        return FR_OK;
    FR_TRY(find_null_vectors(v));
    FR_TRY(confirm_null_vectors(v, solved));
    if (!*solved) return FR_OK;
    project_right_sides(v);
    return finish(v, solved);
}

/* Rounding may have left a dependent column a pivot. QR would settle that, but it takes sparse rows
 * as dense ones. So first the small pivots are dropped, and the data is asked to confirm. */
static fr_status try_without_small_pivots(solve *v, bool *solved) {
    const fr_factor *f = &v->s.factor;
    for (size_t k = 0; k < sizeof SUSPECT_PIVOTS / sizeof *SUSPECT_PIVOTS && !*solved; k++) {
        bool any = false;
        v->least_pivot = SUSPECT_PIVOTS[k];
        for (int64_t j = 0; j < f->size; j++)
            any |= !fr_dropped(f, j) && pow(f->r[j * f->ld + j], 2) <= v->least_pivot;
        if (any) FR_TRY(try_normal_equations(v, false, solved));
    }
    return FR_OK;
}

/* Whether the first rung is worth a try. Where a sample of the rows costs little beside it, that
 * shows if the columns are too nearly dependent for float. */
static fr_status suits_float32(solve *v, bool *suits) {
    ls_system *s = &v->s;
    const fr_design *x = s->data->x;
    const int64_t stride = 5 * x->rows / (6 * s->width);
    *suits = !x->ops->sparse && !x->remote &&
             x->columns >= FLOAT32_COLUMNS + 16 * (s->targets - 1) && x->rows >= 2 * s->width;
    if (!*suits || stride < LEAST_STRIDE) return FR_OK;
    s->stride = stride;
    FR_TRY(ls_normal_equations(s, false));
    s->stride = 1;
    ls_take_right_sides(s, v->spare + s->width);
    fr_equilibrate(&s->factor);
    FR_TRY(fr_cholesky(s->run, &s->factor, SAMPLE_DEPENDENCE));
    *suits = fr_inverse_norm(&s->factor, 1, v->spare) <= SAMPLE_CONDITION;
    return FR_OK;
}

static fr_status factor_by_qr(solve *v) {
    if (!v->s.measured) FR_TRY(ls_standardise(&v->s, true));
    FR_TRY(ls_triangularise(&v->s));
    fr_equilibrate_columns(&v->s.factor);
    return FR_OK;
}

static fr_status solve_by_qr(solve *v) {
    ls_system *s = &v->s;
    FR_TRY(factor_by_qr(v));
    set_noise(v);
    FR_TRY(fr_reveal_rank(s->run, &s->factor, s->targets, v->noise));
    ls_take_right_sides(s, v->spare + s->width);
    s->condition = fr_inverse_norm(&s->factor, 1, v->spare);
    s->error_gain = 10 * sqrt(s->condition);
    FR_TRY(find_null_vectors(v));
    bool converged; /* nothing would do better */
    return finish(v, &converged);
}

static void report(solve *v, double *coef, fr_ls_result *result) {
    ls_system *s = &v->s;
    fr_factor *f = &s->factor;
    for (int64_t k = 0; k < s->targets; k++) {
        fr_dd *own = v->coef + k * s->width;
        own[0] = s->intercept ? ls_raw_intercept(s, k, own) : (fr_dd){0, 0};
        for (int64_t j = 0; j < s->width; j++) {
            coef[k * s->width + j] = own[j].high / s->y_standardisation.scale[k];
            if (result->low)
                result->low[k * s->width + j] = own[j].low / s->y_standardisation.scale[k];
        }
    }
    for (int64_t j = 1; j < s->width; j++)
        v->spare[j] = 1 / (ls_unit(s, j) * sqrt(s->data->weight_unit));
    for (int64_t i = 1; i < s->width; i++) {
        double *row = f->r + i * f->ld;
        fr_zero(row, i);
        for (int64_t j = i; j < s->width; j++) row[j] *= v->spare[j];
    }
    result->solved = true, result->rank = f->rank - 1;
    result->cholesky = f->r + f->ld + 1, result->cholesky_size = s->width - 1,
    result->cholesky_ld = f->ld;
}

/* Whether the normal equations would cost more than a few hundred products, or too much memory. */
static bool too_large(const fr_run *run, const fr_design *x, int64_t targets) {
    double size = (double)x->columns, rows = (double)x->rows;
    if (size > MOST_COLUMNS || 8 * size * size * (run->threads + 3) > run->memory_limit / 2)
        return true;
    if (!x->ops->sparse) return x->columns > WIDE_DENSE_COLUMNS && x->columns > x->rows;
    double direct = rows * fr_gram_work(x, false) + fr_cholesky_work(size);
    return x->columns > SPARSE_COLUMNS &&
           (x->columns > x->rows ||
            direct > ITERATIVE_PRODUCTS * rows * fr_products_work(x, 1) * (double)targets);
}

static fr_status prepare(solve *v) {
    ls_system *s = &v->s;
    fr_run *run = s->run;
    FR_TRY(ls_allocate(s));
    v->coef = fr_alloc(run, s->width * s->targets, sizeof *v->coef);
    v->noise = fr_doubles(run, s->width);
    v->spare = fr_doubles(run, s->width * (1 + s->targets));
    s->residual_norm = fr_doubles(run, s->targets);
    FR_TRY(run->status);
    return ls_standardise(s, false);
}

/* Leaves a factor, and its right sides Q'y after the first `width` of v->spare. */
static fr_status factor_precisely(solve *v) {
    ls_system *s = &v->s;
    FR_TRY(factor_normal_equations(v, false));
    FR_TRY(find_null_vectors(v));
    if (v->null_count || !(s->condition * s->rounding <= STATISTICS_ERROR)) {
        FR_TRY(factor_by_qr(v));
        ls_take_right_sides(s, v->spare + s->width);
        return FR_OK;
    }
    project_right_sides(v);
    return FR_OK;
}

fr_status fr_ls_add_rows(fr_run *run, const fr_data *data, bool intercept,
                         fr_ls_statistics *total) {
    solve v = {.s = ls_system_of(run, data, intercept, 0)};
    ls_system *s = &v.s;
    FR_TRY(prepare(&v));
    /* A factor of so few rows would cost more to make and to merge than the rows themselves. */
    if (data->x->rows <= s->width) {
        if (!s->measured) FR_TRY(ls_standardise(s, true));
        return ls_merge_rows(s, total);
    }
    FR_TRY(factor_precisely(&v));
    return ls_merge_factor(s, v.spare + s->width, total);
}

/* Takes the first rung of the ladder that can be trusted. `cholesky_error` is as in
 * fr_least_squares. */
static fr_status climb_ladder(solve *v, fr_ls_method method, double cholesky_error) {
    const fr_design *x = v->s.data->x;
    const bool precise = cholesky_error > 0, penalised = v->s.alpha > 0;
    const bool normal = method != FR_LS_QR && (penalised || x->columns <= x->rows);
    bool solved = false, in_float32 = false;
    v->worst_error = precise ? fmin(cholesky_error, WORST_CONTRACTION) : WORST_CONTRACTION;
    FR_TRY(prepare(v));
    if (normal && !precise) FR_TRY(suits_float32(v, &in_float32));
    if (in_float32) FR_TRY(try_normal_equations(v, true, &solved));
    if (normal && !solved) FR_TRY(try_normal_equations(v, false, &solved));
    if (normal && !solved && x->ops->sparse && !penalised)
        FR_TRY(try_without_small_pivots(v, &solved));
    return solved ? FR_OK : solve_by_qr(v);
}

fr_status fr_solve_least_squares(fr_run *run, const fr_least_squares *problem, double *coef,
                                 fr_ls_result *result) {
    const fr_design *x = problem->data->x;
    solve v = {.s = ls_system_of(run, problem->data, problem->intercept, problem->alpha)};
    const int64_t targets = v.s.targets;
    v.s.penalty_factors = problem->penalty_factors;
    result->solved = false;
    bool precise = problem->cholesky_error > 0;
    const bool wide = x->columns > x->rows;
    if (wide && x->columns > WIDE_COLUMNS && fr_is_dense_array(x) && !precise &&
        !problem->penalty_factors && problem->method != FR_LS_QR) {
        fr_allocation *mark = fr_mark(run);
        FR_TRY(ls_solve_wide(&v.s, coef, result));
        if (result->solved) return FR_OK;
        fr_release(run, mark);
    }
    if (problem->method == FR_LS_AUTO && too_large(run, x, targets)) return FR_OK;
    FR_TRY(climb_ladder(&v, problem->method, problem->cholesky_error));
    report(&v, coef, result);
    return FR_OK;
}

fr_status fr_factor_gram(fr_run *run, const fr_data *data, bool intercept, double error,
                         fr_gram_factor *out) {
    solve v = {.s = ls_system_of(run, data, intercept, 0)};
    v.factor_only = true;
    FR_TRY(climb_ladder(&v, FR_LS_CHOLESKY, error));

    /* Back from the units of the system to those of X, y and the weights. */
    const ls_system *s = &v.s;
    const fr_factor *f = &s->factor;
    const int64_t width = s->width;
    const double root_unit = sqrt(data->weight_unit);
    double *units = v.spare, *first_row = out->factor;
    for (int64_t j = 0; j < width; j++) units[j] = 1 / (ls_unit(s, j) * root_unit);
    fr_zero(out->factor, width * width);
    fr_zero(out->projection, width);
    for (int64_t i = !intercept; i < width; i++) {
        if (fr_dropped(f, i)) continue;
        for (int64_t j = i; j < width; j++)
            out->factor[i * width + j] = f->r[i * f->ld + j] * units[j];
        out->projection[i] = v.spare[width + i] / s->y_standardisation.scale[0] / root_unit;
    }
    out->rank = f->rank - !intercept;

    /* The first row is the root of the weight times the means of (1, x - shift). */
    out->projection[0] += first_row[0] * s->y_standardisation.shift[0];
    for (int64_t j = 1; j < width; j++) {
        const double shift = s->standardisation.shift[j - 1];
        if (out->finds_centre) {
            out->centre[j - 1] = intercept ? shift + first_row[j] / first_row[0] : 0;
            first_row[j] = 0;
        } else {
            first_row[j] += first_row[0] * (shift - out->centre[j - 1]);
        }
    }
    return FR_OK;
}
