#include "quantile/quantile.h"
#include "design/columns.h"
#include "linalg/select.h"
#include "quantile/band.h"
#include "quantile/system.h"
#include "runtime/random.h"

#include <math.h>

enum { TYPICAL_ROWS = 127 }; /* that give y its origin and unit */
/* Below this pivot of X'X, the weights of an iteration leave Cholesky too few digits. */
static const double ILL_CONDITIONED = 1e-5;
/* A coefficient below this, in standardised units, is zero but for rounding. */
static const double ZERO = 1e-13;
/* A tie is broken by adding a small linear term, a tilt, of this share of one row's weight. The
 * first takes few iterations. The second is tried if the first moves the solution off the optimum.
 */
static const double TILTS[] = {1e-3, 1e-6};
/* A tilted solution is as good if its objective is within this share of the best. */
static const double SAME_OBJECTIVE = 1e-14;

static double median_key(fr_keyed *items, int64_t count) {
    return fr_kth_smallest(items, count, count / 2 + 1);
}

/* The median and the median deviation of a few rows. Outliers, which this model is chosen for,
 * must not set the unit, and neither must the ties of a y that is mostly zero. */
static fr_status standardise_targets(fr_run *run, bool centre, fr_quantile_program *p) {
    const double *y = p->data->y;
    int64_t rows[TYPICAL_ROWS], differing = 0;
    fr_keyed items[TYPICAL_ROWS];
    const int64_t count = fr_spread_rows(p->data, rows, TYPICAL_ROWS);
    for (int64_t k = 0; k < count; k++) {
        if (!isfinite(y[rows[k]])) return run->status = FR_NOT_FINITE;
        items[k] = (fr_keyed){y[rows[k]], k};
    }
    p->y_shift = centre ? median_key(items, count) : 0;
    for (int64_t k = 0; k < count; k++) {
        if (y[rows[k]] != p->y_shift) items[differing++].key = fabs(y[rows[k]] - p->y_shift);
    }
    double size = differing ? median_key(items, differing) : 0;
    for (int64_t i = 0; size == 0 && i < p->data->x->rows; i++) size = fabs(y[i] - p->y_shift);
    p->y_scale = size > 0 ? fr_unit_for(size) : 1;
    return FR_OK;
}

/* Sets the penalty, and fixes the columns that must be zero: those that the loss, whose derivative
 * is at most 1 in size, cannot move from zero against their penalty. */
static void set_penalty(const fr_quantile *problem, const fr_columns *columns, double *penalty,
                        bool *fixed) {
    const double steepest = fmax(problem->quantile, 1 - problem->quantile);
    fixed[0] = !problem->intercept;
    for (int64_t j = 0; j < columns->x->columns; j++) {
        const double l1 = problem->l1 ? problem->l1[j] : 0;
        const double size = hypot(columns->deviation[j], problem->intercept ? 0 : columns->mean[j]);
        fixed[1 + j] = l1 >= steepest * size;
        if (!fixed[1 + j])
            penalty[1 + j] = l1 * columns->standardisation.scale[j] * columns->weight;
    }
}

/* Whether a free column is nearly dependent. It is not if its penalty is about as large as the
 * weight of one row, since the penalty then determines its coefficient. */
static bool has_small_pivot(const fr_quantile_program *p, const fr_factor *gram) {
    const double row_weight = p->weight / (double)p->data->x->rows;
    for (int64_t j = 0; j < p->width; j++) {
        const double root = fmax(fabs(gram->r[j * gram->ld + j]), p->penalty[j] / row_weight);
        if (!p->fixed[j] && !(root * root > ILL_CONDITIONED)) return true;
    }
    return false;
}

/* Factors X'WX, and fixes the dependent columns, which only QR tells from nearly dependent ones.
 * A penalised column is never dependent, as its penalty is a row of its own. */
static fr_status find_rank(fr_run *run, fr_quantile_program *p, bool *fixed, fr_factor *gram) {
    double *diagonal = fr_doubles(run, p->width);
    FR_TRY(fr_factor_init(run, gram, p->width, 0));
    for (int64_t j = 0; j < p->width; j++) diagonal[j] = fmin(p->penalty[j], 1);
    for (int64_t j = 0; j < p->width; j++) diagonal[j] *= diagonal[j];
    FR_TRY(fr_quantile_factor(run, p, NULL, diagonal, gram));
    p->ill_conditioned = has_small_pivot(p, gram);
    if (!p->ill_conditioned) return FR_OK;

    FR_TRY(fr_quantile_factor(run, p, NULL, diagonal, gram));
    for (int64_t j = 0; j < p->width; j++) fixed[j] |= fr_dropped(gram, j) && p->penalty[j] == 0;
    p->ill_conditioned = has_small_pivot(p, gram);
    return FR_OK;
}

typedef struct {
    const fr_quantile_program *program;
    double *before, *after;
} comparison;

/* Sums the change in each row's loss, and the size of that change. A row that keeps its side
 * changes with its fitted value alone, so an outlier's rounding does not enter. */
static void visit_change(void *context, fr_block *block, double *sum) {
    const comparison *c = context;
    double *y = block->arrays, *before = y + block->ld, *after = before + block->ld;
    fr_quantile_targets(c->program, block, y);
    fr_quantile_predict(c->program, block, c->before, before);
    fr_quantile_predict(c->program, block, c->after, after);
    for (int64_t i = 0; i < block->rows; i++) {
        if (!(block->weight[i] > 0)) continue;
        const double low = before[i] < after[i] ? before[i] : after[i];
        const double high = before[i] < after[i] ? after[i] : before[i];
        const double kink = y[i] < low ? low : y[i] > high ? high : y[i];
        const double rise = (high - kink) - c->program->quantile * (high - low);
        sum[0] += block->weight[i] * (before[i] < after[i] ? rise : -rise);
        sum[1] += block->weight[i] * (1 + fabs(after[i]));
    }
}

static fr_status is_as_good(fr_run *run, const fr_quantile_program *p, const double *before,
                            const double *after, bool *as_good) {
    comparison c = {p, fr_doubles(run, fr_quantile_size(p)), fr_doubles(run, fr_quantile_size(p))};
    FR_TRY(run->status);
    fr_quantile_load(p, before, c.before);
    fr_quantile_load(p, after, c.after);
    const fr_pass pass = {.data = p->data,
                          .standardisation = p->standardisation,
                          .outputs = 1,
                          .arrays = 3,
                          .row_work = fr_products_work(p->data->x, 1) + 6,
                          .size = 2,
                          .context = &c,
                          .visit = visit_change};
    double sum[2];
    FR_TRY(fr_run_pass(run, &pass, sum));
    for (int64_t j = 0; j < p->width; j++)
        sum[0] += p->penalty[j] * (fabs(after[j]) - fabs(before[j]));
    *as_good = sum[0] <= SAME_OBJECTIVE * sum[1];
    return FR_OK;
}

/* Moves an optimum that is not unique to a vertex of its face, which then depends neither on the
 * order of the rows nor on their storage. The objective is tilted by the fitted value at a point
 * near the mean row; not at it, or a balanced design would still leave a tie. */
static fr_status break_tie(fr_run *run, fr_quantile_program p, const fr_columns *columns,
                           const fr_factor *gram, fr_quantile_solution *solution) {
    const fr_standardisation *standardisation = p.standardisation;
    double *linear = fr_doubles(run, p.width);
    fr_quantile_solution tilted = {.b = fr_doubles(run, p.width)};
    FR_TRY(run->status);
    p.linear = linear, p.may_be_unbounded = true;
    bool as_good = false;
    for (size_t k = 0; k < sizeof TILTS / sizeof *TILTS && !as_good; k++) {
        linear[0] = TILTS[k] * p.weight / (double)p.data->x->rows;
        for (int64_t j = 0; j < p.width - 1; j++) {
            const double deviation = columns->deviation[j], nudge = fr_uniform((uint64_t)j) / 8;
            const double offset =
                deviation ? nudge * deviation * (deviation / columns->radius[j]) : 0;
            const double point = columns->mean[j] - standardisation->shift[j] + offset;
            linear[1 + j] = linear[0] * point * standardisation->scale[j];
        }
        fr_copy(solution->b, tilted.b, p.width);
        FR_TRY(fr_solve_in_band(run, &p, gram, true, &tilted));
        if (tilted.optimal) FR_TRY(is_as_good(run, &p, solution->b, tilted.b, &as_good));
    }
    if (as_good) fr_copy(tilted.b, solution->b, p.width);
    solution->iterations += tilted.iterations;
    return FR_OK;
}

static void to_user_units(const fr_quantile_program *p, const double *b, double *coef) {
    double intercept = fabs(b[0]) < ZERO ? 0 : b[0] / p->y_scale;
    for (int64_t j = 1; j < p->width; j++) {
        coef[j] = fabs(b[j]) < ZERO ? 0 : b[j] * p->standardisation->scale[j - 1] / p->y_scale;
        intercept -= coef[j] * p->standardisation->shift[j - 1];
    }
    coef[0] = intercept + p->y_shift;
}

fr_status fr_quantile_fit(fr_run *run, const fr_quantile *problem, fr_quantile_result *result) {
    const int64_t width = 1 + problem->data->x->columns;
    fr_allocation *mark = fr_mark(run);
    fr_columns columns;
    FR_TRY(fr_measure_columns(run, problem->data, problem->intercept, &columns));
    double *penalty = fr_doubles(run, width);
    bool *fixed = fr_alloc(run, width, sizeof *fixed);
    fr_quantile_solution solution = {.b = fr_doubles(run, width), .dual = result->dual};
    fr_quantile_program program = {.data = problem->data,
                                   .standardisation = &columns.standardisation,
                                   .quantile = problem->quantile,
                                   .tolerance = problem->tolerance,
                                   .weight = columns.weight,
                                   .width = width,
                                   .penalty = penalty,
                                   .linear = fr_doubles(run, width),
                                   .fixed = fixed};
    FR_TRY(run->status);
    FR_TRY(standardise_targets(run, problem->intercept, &program));
    set_penalty(problem, &columns, penalty, fixed);
    fr_factor gram;
    FR_TRY(find_rank(run, &program, fixed, &gram));
    FR_TRY(fr_solve_in_band(run, &program, &gram, false, &solution));
    if (solution.optimal && !solution.unique && !problem->tolerance)
        FR_TRY(break_tie(run, program, &columns, &gram, &solution));

    to_user_units(&program, solution.b, result->coef);
    result->iterations = solution.iterations;
    result->optimal = solution.optimal;
    result->dependent_columns = false;
    for (int64_t j = 1; j < width; j++)
        result->dependent_columns |= fixed[j] && !(problem->l1 && problem->l1[j - 1] > 0);
    fr_release(run, mark);
    return FR_OK;
}
