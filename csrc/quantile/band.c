#include "quantile/band.h"
#include "design/copy.h"
#include "linalg/select.h"
#include "quantile/interior_point.h"
#include "quantile/simplex.h"
#include "runtime/random.h"

#include <math.h>

/* The band extends this many standard errors of the sample's fitted value to each side. */
static const double STANDARD_ERRORS = 3.5;
/* A row is always in the band if fewer than this many like it are expected in the sample. */
static const double FEW_ALIKE = 12;
/* Rows are copied as dense ones if that takes at most this many times their stored entries. */
static const double MOST_FILL = 3;
/* A residual below this, times the size of b, counts as zero. */
static const double TIE = 1e-13;
enum {
    LEAST_ROWS = 2000,        /* below which the band saves nothing */
    LEAST_BAND = 400,         /* rows; fewer would be hardly faster to solve for */
    FEW_COLUMNS = 16,         /* up to which a row fills its vectors poorly */
    LEAST_ROWS_PER_TERM = 8,  /* in a band, and in a sample's thinner tail */
    PROJECTIONS = FR_PAD,     /* random directions that estimate a row's leverage */
    THRESHOLD_SAMPLES = 4096, /* rows whose distances set the band's width */
};

typedef struct {
    fr_run *run;
    const fr_quantile_program *program;
    double *coef, tie;
    /* For each row. The closeness is 1 over the relative standard error of its fitted value, and
     * zero if the row is always in the band. The side is that of the plane, and 0 in the band. */
    float *closeness, *distance;
    int8_t *side;
    double threshold; /* the largest distance in the band */
    double *projection, *projection_intercept, mean_leverage, most_leverage;
} band;

/* A dense copy of a design, which the run owns. Few columns of doubles are stored one by
 * one, with rows of zeros up to a whole vector, as the products are then about twice as fast. */
static fr_status compact_copy(fr_run *run, fr_design *x) {
    const int64_t rows = x->rows, columns = x->columns, padded = fr_padded(rows);
    double *by_row = fr_alloc_unset(run, rows * columns, sizeof(double));
    FR_TRY(run->status);
    FR_TRY(fr_write_rows(run, x, by_row));
    *x = fr_dense_design(by_row, x->float32, rows, columns, columns, 1);
    if (x->float32 || columns > FEW_COLUMNS) return FR_OK;
    double *by_column = fr_doubles(run, padded * columns);
    FR_TRY(run->status);
    fr_linalg()->transpose(by_row, columns, by_column, padded, rows, columns);
    *x = fr_dense_design(by_column, false, padded, columns, 1, padded);
    return FR_OK;
}

/* Solves the program on the `rows` listed, in rising order, which it overwrites. The rows are
 * read many times, so they are copied unless they are mostly zeros. */
static fr_status solve_on(fr_run *run, fr_quantile_program program, int64_t *rows, int64_t count,
                          fr_quantile_solution *solution) {
    const fr_data *whole = program.data;
    fr_allocation *mark = fr_mark(run);
    double *y = fr_doubles(run, count), *weights = fr_doubles(run, count), *dual = solution->dual;
    if (dual) solution->dual = fr_doubles(run, count); /* with room for any padding */
    FR_TRY(run->status);
    for (int64_t k = 0; k < count; k++) {
        y[k] = ((const double *)whole->y)[rows[k]], weights[k] = fr_weight_of(whole, rows[k]);
        rows[k] = fr_stored_row(whole->x, rows[k]);
    }
    fr_design x = fr_take_rows(whole->x, rows, count);
    if ((double)x.columns <= MOST_FILL * x.row_entries) FR_TRY(compact_copy(run, &x));
    if (!whole->weights && x.rows == count) weights = NULL;
    program.data = &(fr_data){.x = &x, .y = y, .targets = 1, .weights = weights, .weight_unit = 1};
    FR_TRY(fr_interior_point(run, &program, solution));
    if (dual) fr_copy(solution->dual, dual, count);
    solution->dual = dual;
    fr_release(run, mark);
    return FR_OK;
}

/* Solves the program on all its rows: by the simplex method if it can, and else by the
 * interior-point method, which reads the rows where they lie unless they are few. */
static fr_status solve_whole(fr_run *run, const fr_quantile_program *p,
                             fr_quantile_solution *solution) {
    const fr_design *x = p->data->x;
    FR_TRY(fr_simplex(run, p, solution));
    if (solution->optimal) return FR_OK;
    if (x->rows >= LEAST_ROWS || x->columns > FEW_COLUMNS || !fr_is_dense_array(x))
        return fr_interior_point(run, p, solution);
    int64_t *rows = fr_alloc_unset(run, x->rows, sizeof *rows);
    FR_TRY(run->status);
    for (int64_t i = 0; i < x->rows; i++) rows[i] = i;
    return solve_on(run, *p, rows, x->rows, solution);
}

/* One row is drawn from each of `count` equal stretches. */
static int64_t drawn_row(int64_t k, int64_t count, int64_t rows) {
    const int64_t first = k * rows / count, end = (k + 1) * rows / count;
    return first + (int64_t)(fr_hash((uint64_t)k) % (uint64_t)(end - first));
}

static fr_status fit_sample(fr_run *run, fr_quantile_program program, int64_t count, int64_t *rows,
                            fr_quantile_solution *solution) {
    const double share = (double)count / (double)program.data->x->rows;
    double *penalty = fr_doubles(run, program.width), *linear = fr_doubles(run, program.width);
    FR_TRY(run->status);
    for (int64_t k = 0; k < count; k++) rows[k] = drawn_row(k, count, program.data->x->rows);
    fr_scale(share, program.penalty, penalty, program.width);
    program.penalty = penalty, program.linear = linear, program.weight *= share;
    return solve_on(run, program, rows, count, solution);
}

/* The leverage a'G^-1 a is the mean of (a'R^-1 u)^2 over random signs u, where R'R = G. Adding its
 * mean over the rows keeps a low estimate from narrowing a row's band by much. */
static void visit_leverage(void *context, fr_block *block, double *sum) {
    (void)sum;
    const band *b = context;
    double *restrict z = block->arrays;
    block->x->ops->linear_predictor(block, b->projection, b->projection_intercept, PROJECTIONS, z);
    for (int64_t i = 0; i < block->rows; i++) {
        double leverage = 0;
        for (int k = 0; k < PROJECTIONS; k++)
            leverage += z[k * block->ld + i] * z[k * block->ld + i] / PROJECTIONS;
        const float closeness = 1 / sqrtf((float)(1 + leverage / b->mean_leverage));
        b->closeness[block->start + i] =
            block->weight[i] * leverage > b->most_leverage ? 0 : closeness;
    }
}

static fr_status estimate_leverage(band *b, const fr_factor *gram, double sample_share) {
    const fr_quantile_program *p = b->program;
    double *u = fr_doubles(b->run, p->width);
    b->projection = fr_doubles(b->run, fr_padded(p->width) * PROJECTIONS);
    b->projection_intercept = fr_doubles(b->run, PROJECTIONS);
    FR_TRY(b->run->status);
    for (int64_t k = 0; k < PROJECTIONS; k++) {
        for (int64_t j = 0; j < p->width; j++)
            u[j] = fr_hash((uint64_t)(j * PROJECTIONS + k)) & 1 ? 1 : -1;
        fr_solve_upper(gram, u);
        b->projection_intercept[k] = u[0] * gram->unit[0];
        for (int64_t j = 1; j < p->width; j++)
            b->projection[(j - 1) * PROJECTIONS + k] =
                u[j] * gram->unit[j] * p->standardisation->scale[j - 1];
    }
    b->mean_leverage = (double)gram->rank / p->weight;
    /* Of m rows that alone fix a coefficient, each has the leverage 1 / m. */
    b->most_leverage =
        fmax(sample_share / FEW_ALIKE, FEW_ALIKE * (double)gram->rank / (double)p->data->x->rows);
    const fr_pass pass = {.data = p->data,
                          .standardisation = p->standardisation,
                          .outputs = PROJECTIONS,
                          .arrays = PROJECTIONS,
                          .row_work = fr_products_work(p->data->x, PROJECTIONS) / 2,
                          .context = b,
                          .visit = visit_leverage};
    return fr_run_pass(b->run, &pass, NULL);
}

static fr_pass products_pass(band *b, int64_t size, void (*visit)(void *, fr_block *, double *)) {
    return (fr_pass){.data = b->program->data,
                     .standardisation = b->program->standardisation,
                     .outputs = 1,
                     .arrays = 2,
                     .row_work = fr_products_work(b->program->data->x, 1),
                     .size = size,
                     .context = b,
                     .visit = visit};
}

static void visit_distances(void *context, fr_block *block, double *misplaced) {
    const band *b = context;
    double *restrict y = block->arrays, *restrict z = y + block->ld;
    fr_quantile_targets(b->program, block, y);
    fr_quantile_predict(b->program, block, b->coef, z);
    const float *restrict closeness = b->closeness + block->start;
    const int8_t *restrict side = b->side + block->start;
    float *restrict distance = b->distance + block->start;
    const double tie = b->tie, *restrict weight = block->weight;
    int64_t count = 0;
    for (int64_t i = 0, rows = block->rows; i < rows; i++) {
        const double residual = y[i] - z[i];
        count += (side[i] * residual < -tie) & (weight[i] > 0);
        distance[i] = (float)(fabs(residual) > tie ? residual * closeness[i] : 0);
    }
    *misplaced += (double)count;
}

/* Sets each row's signed distance from the plane, and counts those on the unexpected side. */
static fr_status measure_distances(band *b, const double *plane, double *misplaced) {
    fr_quantile_load(b->program, plane, b->coef);
    b->tie = TIE * (1 + fr_linalg()->largest(plane, b->program->width));
    const fr_pass pass = products_pass(b, 1, visit_distances);
    return fr_run_pass(b->run, &pass, misplaced);
}

/* The distance within which about `wanted` rows lie, beside those at zero. */
static fr_status choose_threshold(band *b, double wanted) {
    const fr_data *data = b->program->data;
    const int64_t rows = data->x->rows, samples = fr_min(rows, THRESHOLD_SAMPLES);
    fr_keyed *items = fr_alloc_unset(b->run, samples, sizeof *items);
    FR_TRY(b->run->status);
    int64_t count = 0;
    for (int64_t k = 0; k < samples; k++) {
        const int64_t i = drawn_row(k, samples, rows);
        if (fr_weight_of(data, i) > 0 && fabs(b->distance[i]) > 0)
            items[count++] = (fr_keyed){fabs(b->distance[i]), i};
    }
    const int64_t inside = fr_min(count, 1 + (int64_t)(wanted / (double)rows * (double)samples));
    b->threshold = fmax(fr_kth_smallest(items, count, inside), 0);
    return FR_OK;
}

static double dual_of(const band *b, int side) { return b->program->quantile - (side < 0); }

static void visit_sides(void *context, fr_block *block, double *sum) {
    const band *b = context;
    const float *restrict distance = b->distance + block->start, threshold = (float)b->threshold;
    const double duals[] = {dual_of(b, -1), 0, dual_of(b, 1)};
    int8_t *restrict side = b->side + block->start;
    double *restrict dual = block->arrays;
    for (int64_t i = 0, rows = block->rows; i < rows; i++)
        side[i] = (int8_t)((distance[i] > threshold) - (distance[i] < -threshold));
    for (int64_t i = 0; i < block->rows; i++) dual[i] = block->weight[i] * duals[1 + side[i]];
    fr_zero(dual + block->rows, block->ld - block->rows);
    fr_quantile_add(b->program, block, dual, sum);
}

/* Solves for the rows within the threshold, with the loss of the others as a linear term. */
static fr_status solve_band(band *b, int64_t *rows, fr_quantile_solution *solution) {
    fr_quantile_program part = *b->program;
    const fr_pass pass = products_pass(b, fr_quantile_size(&part), visit_sides);
    double *sum = fr_doubles(b->run, pass.size), *linear = fr_doubles(b->run, part.width);
    FR_TRY(fr_run_pass(b->run, &pass, sum));
    fr_quantile_unload(&part, sum, linear);
    for (int64_t j = 0; j < part.width; j++) linear[j] = part.linear[j] - linear[j];
    part.linear = linear, part.may_be_unbounded = true;

    int64_t count = 0;
    for (int64_t i = 0; i < part.data->x->rows; i++) {
        rows[count] = i;
        count += !b->side[i] & (fr_weight_of(part.data, i) > 0);
    }
    solution->optimal = false;
    if (count) FR_TRY(solve_on(b->run, part, rows, count, solution));
    for (int64_t i = part.data->x->rows - 1; solution->dual && i >= 0; i--) {
        const bool solved = !b->side[i] && fr_weight_of(part.data, i) > 0;
        solution->dual[i] = solved ? solution->dual[--count] : dual_of(b, b->side[i]);
    }
    return FR_OK;
}

static double least_band(int64_t rank) {
    return (double)fr_max(LEAST_BAND, LEAST_ROWS_PER_TERM * rank);
}

/* The error of a fit to m rows moves the plane past about n sqrt(rank q (1 - q) / m) rows. The
 * sample's size balances its cost with the band's. Returns false if they would save little. */
static bool plan_sizes(const fr_quantile_program *p, int64_t rank, double *sample, double *size) {
    const fr_design *x = p->data->x;
    const double n = (double)x->rows, variance = p->quantile * (1 - p->quantile);
    const double spread = 2 * STANDARD_ERRORS * n * sqrt((double)rank * variance);
    *sample = fmax(cbrt(spread * spread), LEAST_ROWS_PER_TERM * (double)rank / variance / 4);
    *size = fmax(spread / sqrt(*sample), least_band(rank));
    return rank && x->rows >= LEAST_ROWS && !x->by_column && !x->fill && *sample + *size < n / 2;
}

fr_status fr_solve_in_band(fr_run *run, const fr_quantile_program *p, const fr_factor *gram,
                           bool near, fr_quantile_solution *solution) {
    const int64_t n = p->data->x->rows;
    double sample, size, misplaced;
    if (!plan_sizes(p, gram->rank, &sample, &size)) return solve_whole(run, p, solution);

    fr_allocation *mark = fr_mark(run);
    band b = {.run = run,
              .program = p,
              .coef = fr_doubles(run, fr_quantile_size(p)),
              .closeness = fr_alloc_unset(run, n, sizeof(float)),
              .distance = fr_alloc_unset(run, n, sizeof(float)),
              .side = fr_alloc(run, n, 1)};
    int64_t *rows = fr_alloc_unset(run, n + 1, sizeof *rows);
    double *centre = fr_doubles(run, p->width);
    FR_TRY(run->status);
    if (!near) FR_TRY(fit_sample(run, *p, (int64_t)sample, rows, solution));
    FR_TRY(estimate_leverage(&b, gram, sample / (double)n));
    FR_TRY(measure_distances(&b, solution->b, &misplaced));

    /* If a band left only a few rows on the wrong side, its plane is far better than the sample's,
     * and the next band can be narrow. Otherwise each is twice the last, so the loop ends. */
    const double narrow = fmax(size / 8, least_band(gram->rank));
    for (size = near ? narrow : size; size < (double)n / 2; size *= 2) {
        fr_copy(solution->b, centre, p->width);
        FR_TRY(choose_threshold(&b, size));
        FR_TRY(solve_band(&b, rows, solution));
        if (!solution->optimal) { /* the program of so narrow a band is unbounded */
            fr_copy(centre, solution->b, p->width);
            continue;
        }
        FR_TRY(measure_distances(&b, solution->b, &misplaced));
        solution->optimal = misplaced == 0;
        if (solution->optimal) break;
        if (!near && misplaced < narrow / 16) near = true, size = narrow / 2;
    }
    fr_release(run, mark);
    return size < (double)n / 2 ? FR_OK : solve_whole(run, p, solution);
}
