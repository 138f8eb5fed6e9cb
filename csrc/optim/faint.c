#include "optim/faint.h"

#include <math.h>

/* The rounding of a sum over the terms, relative to the size of those terms. */
static const double SUM_NOISE = 3e-14;
/* The slope along a direction of pure noise falls with the root of the number of terms. */
static const double NOISE_SLOPE = 0.01;
/* A shorter way along a direction that the factor has dropped changes the value by under 1e-10. */
static const double FAR = 30;

/* A null vector of the equilibrated Hessian that may have some curvature after all. */
typedef struct {
    int64_t column;
    double *v, *product;
    double *extra, *solved; /* see add_extra */
    double length,
        noise;     /* |v|, and the root of the curvature that the input's rounding gives it */
    double weight; /* brings the least curvature that can be trusted to the tolerance */
} suspect;

double fr_least_kept_pivot(const fr_factor *f) {
    double least = 1;
    for (int64_t i = 0; i < f->size; i++) {
        if (!fr_dropped(f, i) && f->r[i * f->ld + i] < least) least = f->r[i * f->ld + i];
    }
    return least * least;
}

static void measure(const fr_objective *o, const double *v, suspect *s) {
    double squares = 0;
    for (int64_t i = 0; o->resolution && i < o->size; i++)
        squares += (v[i] * o->resolution[i]) * (v[i] * o->resolution[i]);
    s->noise = sqrt(squares);
    s->length = sqrt(fr_dot(v, v, o->size));
}

static fr_status find_suspects(fr_objective *o, const fr_point *at, const fr_factor *f,
                               suspect *found, int64_t *count) {
    const int64_t size = f->size;
    double *slopes = fr_doubles(o->run, size), *v = fr_doubles(o->run, size);
    FR_TRY(o->run->status);
    /* What the forward solve leaves at a dropped column is the slope along its null vector. */
    for (int64_t j = 0; j < size; j++) slopes[j] = at->gradient[j] * f->unit[j];
    fr_solve_lower(f, slopes);
    fr_copy(slopes, v, size);
    fr_solve_upper(f, v);
    const double root = sqrt(fabs(at->value)),
                 least = SUM_NOISE * (root + sqrt(fr_dot(v, v, size)));
    for (int64_t j = 0; j < size; j++) {
        /* Once the search has gone far along the vector, the slope there is spent. */
        bool far = fabs(at->x[j]) > FAR * root * f->unit[j];
        if (!fr_dropped(f, j) || !(far || fabs(slopes[j]) > least)) continue;
        FR_TRY(fr_poll(o->run));
        suspect s = {.column = j};
        fr_null_vector(f, j, v);
        measure(o, v, &s);
        if (far || fabs(slopes[j]) > least * s.length + NOISE_SLOPE * s.noise * root)
            found[(*count)++] = s;
    }
    return FR_OK;
}

static fr_status take_product(fr_objective *o, const fr_factor *f, double *spare, suspect *s) {
    s->v = fr_doubles(o->run, 4 * f->ld);
    FR_TRY(o->run->status);
    s->product = s->v + f->ld, s->extra = s->product + f->ld, s->solved = s->extra + f->ld;
    fr_null_vector(f, s->column, s->v);
    for (int64_t i = 0; i < f->size; i++) spare[i] = s->v[i] * f->unit[i];
    FR_TRY(o->hessian_product(o, spare, s->product));
    for (int64_t i = 0; i < f->size; i++) s->product[i] *= f->unit[i];
    return FR_OK;
}

/* The matrix may hold a term G that products lack, which pins the directions that are exactly free.
 * Sets extra = G v and solved = R'^-1 G v, whose inner products are those of v'G v with the small
 * factors taken first. */
static void add_extra(const fr_factor *matrix, const fr_factor *f, suspect *s) {
    fr_scale(-1, s->product, s->extra, f->size);
    for (int64_t i = 0; i < f->size; i++) {
        const double *row = matrix->r + i * f->ld + i;
        s->extra[i] += fr_dot(row, s->v + i, f->size - i);
        fr_axpy(s->v[i], row + 1, s->extra + i + 1, f->size - i - 1);
    }
    if (fr_linalg()->largest(s->extra, f->size) < SUM_NOISE * s->length) fr_zero(s->extra, f->size);
    fr_copy(s->extra, s->solved, f->size);
    fr_solve_lower(f, s->solved);
    for (int64_t i = 0; i < f->size; i++)
        if (fr_dropped(f, i)) s->solved[i] = 0;
}

static void weigh(const fr_factor *f, double tolerance, suspect *s) {
    const double curvature = fabs(fr_dot(s->v, s->product, f->size));
    const double extra = fr_dot(s->solved, s->solved, f->size), rounding = SUM_NOISE * s->length;
    double trusted = rounding * (sqrt(curvature) + 100 * rounding) + 4 * s->noise * s->noise;
    /* Part of it may come from the kept columns, and cancel only as well as they are known. */
    const double pivot = fr_least_kept_pivot(f);
    trusted += (curvature + extra) * fmin(SUM_NOISE / pivot, 0.1) + rounding * sqrt(extra / pivot);
    s->weight = sqrt(tolerance / trusted);
}

/* Makes f->r the Hessian in a basis where each suspect, weighted, stands for its column. */
static void change_basis(fr_factor *f, const suspect *all, int64_t count) {
    for (const suspect *s = all; s < all + count; s++) {
        for (int64_t i = 0, j = s->column; i < f->size; i++)
            f->r[fr_min(i, j) * f->ld + fr_max(i, j)] = s->weight * (s->product[i] + s->extra[i]);
    }
    for (const suspect *s = all; s < all + count; s++) {
        for (const suspect *t = s; t < all + count; t++)
            f->r[s->column * f->ld + t->column] =
                s->weight * t->weight *
                (fr_dot(s->v, t->product, f->size) + fr_dot(s->solved, t->solved, f->size));
    }
}

/* A null vector ends at its own column and skips the other dropped ones, so R stays triangular. */
static void restore_basis(fr_factor *f, const suspect *all, int64_t count) {
    for (const suspect *s = all; s < all + count; s++) {
        for (int64_t i = 0, j = s->column; i <= j; i++) {
            double *row = f->r + i * f->ld;
            row[j] = row[j] / s->weight - fr_dot(row + i, s->v + i, j - i);
        }
    }
}

fr_status fr_recover_faint(fr_objective *o, const fr_point *at, double tolerance, fr_factor *f) {
    fr_run *run = o->run;
    fr_allocation *mark = fr_mark(run);
    suspect *all = fr_alloc(run, f->size - f->rank, sizeof *all);
    double *spare = fr_doubles(run, f->size);
    int64_t count = 0;
    FR_TRY(find_suspects(o, at, f, all, &count));
    if (count) {
        FR_TRY(o->linearise(o, at->x, spare));
        mark = fr_mark(run); /* the objective keeps what it has allocated */
        for (int64_t k = 0; k < count; k++) FR_TRY(take_product(o, f, spare, all + k));
        fr_factor matrix;
        FR_TRY(fr_factor_init(run, &matrix, f->size, 0));
        FR_TRY(o->hessian(o, at->x, 1, false, &matrix));
        fr_equilibrate(&matrix);
        for (int64_t k = 0; k < count; k++) {
            add_extra(&matrix, f, all + k);
            weigh(f, tolerance, all + k);
            FR_TRY(fr_poll(run));
        }
        fr_copy(matrix.r, f->r, f->size * f->ld);
        change_basis(f, all, count);
        FR_TRY(fr_cholesky(run, f, tolerance));
        restore_basis(f, all, count);
    }
    fr_release(run, mark);
    return FR_OK;
}
