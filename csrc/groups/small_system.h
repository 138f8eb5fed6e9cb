/* A small, centred system of normal equations or of Newton's method, solved by its inverse, and the
 * tests that its answer is as good as the engine's. Only *.simd.c files include this. */
#ifndef FR_GROUPS_SMALL_SYSTEM_H
#define FR_GROUPS_SMALL_SYSTEM_H

#include "groups/panel.h"
#include "simd/vector.h"

#include <float.h>
#include <math.h>

static const double ACCURACY = 1e-12;      /* relative to the length of the scaled coefficients */
static const double WORST_CONDITION = 1e6; /* past which one refinement cannot reach that */
static const double LARGEST_SUM =
    1e100; /* and its inverse the least: their products stay in range */

/* Arrays have an entry for each unknown, the intercept first. */
typedef struct {
    int64_t width, stride; /* unknowns; between the matrix's rows, in whole vectors */
    double *matrix;
    double alpha, rounding; /* as in fr_panel */
    double shift[FR_PANEL_WIDTH];
    double radius[FR_PANEL_WIDTH];   /* the largest centred value; zero holds the unknown at zero */
    double diagonal[FR_PANEL_WIDTH]; /* of the matrix, before it was inverted */
    double condition;                /* the trace of the equilibrated matrix's inverse */
} small_system;

/* Completes the diagonal. False if the matrix came near overflow or underflow. */
FR_INLINE bool add_penalty(small_system *s) {
    for (int64_t i = 0; i < s->width; i++) {
        double *entry = s->matrix + i * s->stride + i;
        if (s->radius[i] == 0 && *entry == 0) *entry = 1;
        if (!(*entry > 1 / LARGEST_SUM && *entry < LARGEST_SUM)) return false;
        s->diagonal[i] = *entry += i && s->radius[i] ? s->alpha : 0;
    }
    return true;
}

/* Gauss-Jordan elimination in place. False unless the matrix is well conditioned. */
FR_INLINE bool invert(small_system *s) {
    const int64_t width = s->width, stride = s->stride;
    double *a = s->matrix;
    for (int64_t k = 0; k < width; k++) {
        double *top = a + k * stride, factors[FR_PANEL_WIDTH];
        if (!(top[k] * WORST_CONDITION > s->diagonal[k])) return false;
        const vec inverse = vset(1 / top[k]);
        for (int64_t i = 0; i < width; i++) factors[i] = -a[i * stride + k];
        for (int64_t j = 0; j < stride; j += LANES) {
            const vmask others = vfirst(k - j) | ~vfirst(k + 1 - j);
            const vec row = vselect(others, vload(top + j), vset(1)) * inverse;
            for (int64_t i = 0; i < width; i++) {
                double *at = a + i * stride + j;
                vstore(at, vfma(vset(factors[i]), row, vkeep(others, vload(at))));
            }
            vstore(top + j, row);
        }
    }
    s->condition = 0;
    for (int64_t j = 0; j < width; j++) {
        if (s->radius[j]) s->condition += a[j * stride + j] * s->diagonal[j];
    }
    return s->condition < WORST_CONDITION;
}

/* With each column's offset measured in its own spread: 1 + the sum of their squares. */
FR_INLINE double leverage_of(const small_system *s) {
    double sum = 1;
    for (int64_t j = 1; j < s->width; j++) {
        if (s->radius[j]) sum += s->shift[j] * s->shift[j] * s->diagonal[0] / s->diagonal[j];
    }
    return sum;
}

/* Whether the rounding already in X is too small to call its rank into question. */
FR_INLINE bool rank_is_clear(const small_system *s, double leverage) {
    return s->condition * leverage * s->rounding * s->rounding < 1e-4;
}

/* out = the inverse times v */
FR_INLINE void solve(const small_system *s, const double *v, double *out) {
    for (int64_t j = 0; j < s->stride; j += LANES) {
        vec sum = vset(0);
        for (int64_t i = 0; i < s->width; i++)
            sum = vfma(vset(v[i]), vload(s->matrix + i * s->stride + j), sum);
        vstore(out + j, sum);
    }
}

/* The length of the slopes, each times the norm of its column. */
FR_INLINE double length_of(const small_system *s, const double *v) {
    double squares = 0;
    for (int64_t j = 1; j < s->width; j++) squares += v[j] * v[j] * s->diagonal[j];
    return sqrt(squares);
}

/* From the centred unknowns x + step. */
FR_INLINE void to_user(const small_system *s, const double *x, const double *step, double y_shift,
                       double *coef) {
    double moved = 0;
    for (int64_t j = 1; j < s->width; j++) {
        coef[j] = x[j] + step[j];
        moved += s->shift[j] * coef[j];
    }
    coef[0] = (y_shift - moved) + (x[0] + step[0]);
}

/* Whether `error`, a length, is small enough in the user's coefficients `coef`. As in the engine,
 * the intercept is wanted to its own digits, or to those of the residuals if it is smaller. */
FR_INLINE bool is_accurate(const small_system *s, const double *coef, double residual,
                           double error) {
    const double length = length_of(s, coef), leverage = leverage_of(s);
    const double intercept = fabs(coef[0]) * sqrt(s->diagonal[0]);
    const double size = intercept > residual ? intercept : residual;
    return error <= ACCURACY * length &&
           (!s->radius[0] || error * sqrt(leverage) <= ACCURACY * size) &&
           rank_is_clear(s, leverage);
}

/* What is known of a least-squares solution. Norms are weighted, and of the centred y. */
typedef struct {
    double y_shift, y_norm, residual;
    double gradient_error, matrix_error; /* in the sums, as multiples of the rounding of one term */
} refinement;

/* Corrects x by `gradient`, the columns' products with its weighted residuals, which is
 * overwritten. False unless the user's coefficients that result are accurate. */
FR_INLINE bool refine(const small_system *s, const double *x, double *gradient, refinement known,
                      double *coef) {
    double step[FR_PANEL_WIDTH];
    step[0] = 0; /* GCC cannot see that there is always an unknown */
    for (int64_t j = 1; j < s->width; j++) gradient[j] -= s->alpha * x[j];
    solve(s, gradient, step);
    to_user(s, x, step, known.y_shift, coef);
    const double left = (s->condition + known.matrix_error) * length_of(s, step);
    const double error = sqrt(s->condition) * (length_of(s, x) + known.y_norm) +
                         s->condition * (known.gradient_error * known.residual + left);
    return is_accurate(s, coef, known.residual, DBL_EPSILON * error);
}

#endif
