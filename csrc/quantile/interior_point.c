#include "quantile/interior_point.h"
#include "quantile/rows.h"
#include "quantile/system.h"

#include <float.h>
#include <math.h>

enum { MOST_ITERATIONS = 300 }; /* 10 to 30 are usual */
enum { ROW_ARRAYS = 9, BLOCK_ARRAYS = 3 };

/* A step stops this share short of the boundary, and less once the gap is closing fast. */
static const double MARGIN = 0.02, LEAST_MARGIN = 1e-6;
/* The least mu to start from, which matters if the first residuals are all zero. */
static const double LEAST_START = 1e-6;
/* The iteration ends when mu is this many roundings of a fitted value. */
static const double ROUNDINGS = 4;
/* Where the optimum is not unique the matrix tends to a singular one. This share of the summed
 * weight on its diagonal keeps rounding in the right-hand side from driving the steps. */
static const double DAMPING = 1e-13;
/* The dual constraints are met if what is left of each is below this share of the summed weight. */
static const double INFEASIBILITY = 1e-11;
/* A program counts as unbounded unless what is left of them halves in so many iterations. */
static const double PATIENCE = 6;

typedef struct {
    fr_run *run;
    const fr_quantile_program *program;
    /* The rows of the data, padded, and then those of the penalty. Penalty row j is the median's
     * pinball loss of -b[j], with the weight 2 penalty[j]. */
    int64_t data_rows, penalty_rows;
    double *state, *curvature, *penalty_weight, *penalty_arrays;
    /* What the visitors read. */
    double *coef;
    fr_correction correction;
    fr_step_lengths lengths;
    /* A pass's sum is the statistics of a step, and then two sums of fr_quantile_size. */
    double *sum;
    fr_factor factor;
    /* One entry for each of b. */
    double *infeasibility, *right_side, *centring, *second_order, *step, *diagonal;
} solver;

static fr_interior_rows rows_from(const solver *s, int64_t first, int64_t count,
                                  const double *weight) {
    const int64_t apart = s->data_rows + s->penalty_rows;
    double *at = s->state + first;
    return (fr_interior_rows){.count = count,
                              .weight = weight,
                              .above = at,
                              .below = at + apart,
                              .from_low = at + 2 * apart,
                              .from_high = at + 3 * apart,
                              .residual = at + 4 * apart,
                              .above_step = at + 5 * apart,
                              .below_step = at + 6 * apart,
                              .dual_step = at + 7 * apart,
                              .scaling = at + 8 * apart};
}

static fr_interior_rows block_rows(const solver *s, const fr_block *block) {
    return rows_from(s, block->start, block->ld, block->weight);
}

static fr_interior_rows penalty_rows(const solver *s) {
    return rows_from(s, s->data_rows, s->penalty_rows, s->penalty_weight);
}

static double *sum_part(const solver *s, double *sum, int64_t part) {
    return sum + FR_PAD + part * fr_quantile_size(s->program);
}

static void merge_sums(void *context, double *total, double *part) {
    const solver *s = context;
    for (int k = 0; k < FR_STEP_GAP; k++) total[k] = fmax(total[k], part[k]), part[k] = 0;
    fr_axpy(1, part, total, sum_part(s, part, 2) - part);
}

/* Visits the blocks with b in s->coef. Unless NULL, `first` and `second` get the two sums. */
static fr_status visit_blocks(solver *s, const double *b,
                              void (*visit)(void *, fr_block *, double *), double *first,
                              double *second) {
    const fr_quantile_program *p = s->program;
    const fr_pass pass = {.data = p->data,
                          .standardisation = p->standardisation,
                          .outputs = 1,
                          .arrays = BLOCK_ARRAYS,
                          .row_work = fr_products_work(p->data->x, 1) + 8,
                          .size = sum_part(s, s->sum, 2) - s->sum,
                          .context = s,
                          .visit = visit,
                          .merge = merge_sums};
    fr_quantile_load(p, b, s->coef);
    FR_TRY(fr_run_pass(s->run, &pass, s->sum));
    if (first) fr_quantile_unload(p, sum_part(s, s->sum, 0), first);
    if (second) fr_quantile_unload(p, sum_part(s, s->sum, 1), second);
    return FR_OK;
}

static void visit_residuals(void *context, fr_block *block, double *sum) {
    const solver *s = context;
    const fr_interior_rows rows = block_rows(s, block);
    double *y = block->arrays, *z = y + block->ld;
    fr_quantile_targets(s->program, block, y);
    fr_quantile_predict(s->program, block, s->coef, z);
    sum[FR_STEP_GAP] += fr_interior()->residuals(&rows, y, z);
}

static void penalty_residuals(const solver *s, const double *b) {
    const fr_interior_rows rows = penalty_rows(s);
    fr_zero(s->penalty_arrays, rows.count);
    fr_interior()->residuals(&rows, s->penalty_arrays, b);
}

/* The start is perfectly centred, at a mu as large as the residuals, but its duals do not yet meet
 * their constraints. */
static fr_status start(solver *s, const double *b) {
    FR_TRY(visit_blocks(s, b, visit_residuals, NULL, NULL));
    penalty_residuals(s, b);
    const double mu = fmax(s->sum[FR_STEP_GAP] / (double)s->program->data->x->rows, LEAST_START);
    if (!isfinite(s->sum[FR_STEP_GAP])) return s->run->status = FR_NOT_FINITE;
    const fr_interior_rows rows = rows_from(s, 0, s->data_rows + s->penalty_rows, NULL);
    fr_interior()->centre(&rows, mu);
    return FR_OK;
}

/* The residuals are found afresh, so that the rounding of long early steps does not stay. */
static void visit_advance(void *context, fr_block *block, double *sum) {
    const solver *s = context;
    const fr_interior_rows rows = block_rows(s, block);
    double *dual = block->arrays, *right_side = dual + block->ld;
    visit_residuals(context, block, sum);
    fr_interior()->advance(&rows, s->lengths, s->program->quantile, s->curvature + block->start,
                           dual, right_side);
    fr_quantile_add(s->program, block, dual, sum_part(s, sum, 0));
    fr_quantile_add(s->program, block, right_side, sum_part(s, sum, 1));
}

/* Moves the rows to b, and factors the Newton system there. */
static fr_status linearise(solver *s, const double *b) {
    const fr_quantile_program *p = s->program;
    FR_TRY(visit_blocks(s, b, visit_advance, s->infeasibility, s->right_side));
    const fr_interior_rows rows = penalty_rows(s);
    double *dual = s->penalty_arrays, *right_side = dual + rows.count;
    penalty_residuals(s, b);
    fr_zero(s->diagonal, p->width);
    fr_interior()->advance(&rows, s->lengths, 0.5, s->diagonal, dual, right_side);
    const double damping =
        p->ill_conditioned ? 0 : DAMPING * p->weight / fr_quantile_magnitude(p, b);
    for (int64_t j = 0; j < p->width; j++) {
        if (rows.count) s->infeasibility[j] += dual[j], s->right_side[j] += right_side[j];
        s->infeasibility[j] = p->fixed[j] ? 0 : s->infeasibility[j] - p->linear[j];
        s->right_side[j] += s->infeasibility[j];
        s->diagonal[j] += damping;
    }
    return fr_quantile_factor(s->run, p, s->curvature, s->diagonal, &s->factor);
}

static void visit_predictor(void *context, fr_block *block, double *sum) {
    const solver *s = context;
    const fr_interior_rows rows = block_rows(s, block);
    double *z = block->arrays, *centring = z + block->ld, *second_order = centring + block->ld;
    fr_quantile_predict(s->program, block, s->coef, z);
    fr_interior()->predict(&rows, z, centring, second_order, sum);
    fr_quantile_add(s->program, block, centring, sum_part(s, sum, 0));
    fr_quantile_add(s->program, block, second_order, sum_part(s, sum, 1));
}

static fr_status predictor(solver *s) {
    fr_copy(s->right_side, s->step, s->program->width);
    fr_factor_solve(&s->factor, s->step);
    FR_TRY(visit_blocks(s, s->step, visit_predictor, s->centring, s->second_order));
    const fr_interior_rows rows = penalty_rows(s);
    double *centring = s->penalty_arrays, *second_order = centring + rows.count;
    fr_interior()->predict(&rows, s->step, centring, second_order, s->sum);
    fr_axpy(1, centring, s->centring, rows.count);
    fr_axpy(1, second_order, s->second_order, rows.count);
    return FR_OK;
}

static void visit_corrector(void *context, fr_block *block, double *sum) {
    const solver *s = context;
    const fr_interior_rows rows = block_rows(s, block);
    fr_quantile_predict(s->program, block, s->coef, block->arrays);
    fr_interior()->correct(&rows, block->arrays, s->correction, sum);
}

static fr_status corrector(solver *s) {
    for (int64_t j = 0; j < s->program->width; j++)
        s->step[j] = s->right_side[j] + s->correction.mu * s->centring[j] +
                     s->correction.share * s->second_order[j];
    fr_factor_solve(&s->factor, s->step);
    FR_TRY(visit_blocks(s, s->step, visit_corrector, NULL, NULL));
    const fr_interior_rows rows = penalty_rows(s);
    fr_interior()->correct(&rows, s->step, s->correction, s->sum);
    return FR_OK;
}

static fr_step_lengths longest_step(const double *statistics, double margin) {
    return (fr_step_lengths){1 / fmax(1, statistics[FR_STEP_PRIMAL_RATE] / (1 - margin)),
                             1 / fmax(1, statistics[FR_STEP_DUAL_RATE] / (1 - margin))};
}

static double gap_after(const double *statistics, fr_step_lengths lengths) {
    return statistics[FR_STEP_GAP] + lengths.dual * statistics[FR_STEP_BY_DUAL] +
           lengths.primal *
               (statistics[FR_STEP_BY_PRIMAL] + lengths.dual * statistics[FR_STEP_BY_BOTH]);
}

/* At the end, a row on the fitted plane weighs about 1 / mu in the matrix and any other about mu.
 * So the plane's rows determine b if every pivot is above 1. */
static bool is_determined(const solver *s) {
    const fr_factor *f = &s->factor;
    for (int64_t j = 0; j < f->size; j++) {
        if (!s->program->fixed[j] && !(fabs(f->r[j * f->ld + j]) > f->unit[j])) return false;
    }
    return true;
}

static fr_status init(fr_run *run, const fr_quantile_program *p, solver *s) {
    const int64_t width = fr_padded(p->width);
    const bool penalised = fr_linalg()->largest(p->penalty, p->width) > 0;
    *s = (solver){.run = run,
                  .program = p,
                  .data_rows = fr_padded(p->data->x->rows),
                  .penalty_rows = penalised ? width : 0};
    s->state = fr_alloc_unset(run, s->data_rows + s->penalty_rows, ROW_ARRAYS * sizeof(double));
    s->curvature = fr_alloc_unset(run, s->data_rows, sizeof(double));
    s->coef = fr_doubles(run, fr_quantile_size(p));
    s->sum = fr_doubles(run, FR_PAD + 2 * fr_quantile_size(p));
    s->penalty_arrays = fr_doubles(run, 2 * width);
    double **vectors[] = {&s->penalty_weight, &s->infeasibility, &s->right_side, &s->centring,
                          &s->second_order,   &s->step,          &s->diagonal};
    for (size_t k = 0; k < sizeof vectors / sizeof *vectors; k++)
        *vectors[k] = fr_doubles(run, width);
    FR_TRY(fr_factor_init(run, &s->factor, p->width, 0));
    for (int64_t j = 0; j < p->width; j++)
        s->penalty_weight[j] = p->fixed[j] ? 0 : 2 * p->penalty[j];
    return FR_OK;
}

fr_status fr_interior_point(fr_run *run, const fr_quantile_program *p,
                            fr_quantile_solution *solution) {
    fr_allocation *mark = fr_mark(run);
    double *b = solution->b, first_infeasibility = 0, first_mu = 0;
    solver s;
    FR_TRY(init(run, p, &s));
    FR_TRY(start(&s, b));
    const double products = 2 * (double)(s.data_rows + s.penalty_rows);
    solution->optimal = false;
    for (int iteration = 0; iteration < MOST_ITERATIONS; iteration++, solution->iterations++) {
        FR_TRY(linearise(&s, b));
        FR_TRY(predictor(&s));
        const double gap = s.sum[FR_STEP_GAP], mu = gap / products;
        const fr_step_lengths longest = longest_step(s.sum, 0);
        const double infeasibility = fr_linalg()->largest(s.infeasibility, p->width);
        if (iteration == 0) first_infeasibility = infeasibility, first_mu = mu;
        const bool feasible =
            infeasibility <= fmax(INFEASIBILITY * p->weight, p->tolerance * first_infeasibility);
        if (p->may_be_unbounded && !feasible && iteration >= PATIENCE &&
            !(infeasibility < first_infeasibility * exp2(-iteration / PATIENCE)))
            break;
        const double last_mu = ROUNDINGS * DBL_EPSILON * fr_quantile_magnitude(p, b);
        if (feasible && mu <= fmax(last_mu, p->tolerance * first_mu)) {
            fr_axpy(longest.primal, s.step, b, p->width);
            solution->optimal = true, solution->unique = is_determined(&s);
            break;
        }
        /* Mehrotra's rule for mu. His second-order term is that of a whole step, and does harm
         * where only a short one can be taken. */
        const double progress = fmin(fmax(gap_after(s.sum, longest), 0) / gap, 1);
        s.correction = (fr_correction){fmax(mu * progress * progress * progress, last_mu / 8),
                                       fmin(1, 2 * sqrt(longest.primal * longest.dual))};
        FR_TRY(corrector(&s));
        s.lengths = longest_step(s.sum, fmax(fmin(MARGIN, progress), LEAST_MARGIN));
        fr_axpy(s.lengths.primal, s.step, b, p->width);
    }
    const fr_interior_rows rows = rows_from(&s, 0, s.data_rows, NULL);
    for (int64_t i = 0; solution->dual && i < p->data->x->rows; i++)
        solution->dual[i] = p->quantile - rows.from_high[i];
    fr_release(run, mark);
    return FR_OK;
}
