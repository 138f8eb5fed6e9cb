#include "lstsq/ridge_path.h"
#include "design/pass.h"
#include "linalg/factor.h"
#include "linalg/tridiagonal.h"
#include "runtime/parallel.h"

#include <math.h>

/* The rounding in T grows by the shift times its norm. */
static const double MOST_GROWTH = 1e6;
/* Columns that a task works on, and rows to a matrix product: one register tile. */
enum { STRIP = FR_STRIP, BLOCK = 8 };

typedef struct {
    const fr_ridge_systems *systems;
    fr_ridge_path *f;
    fr_tridiagonal t;
    double unit;     /* brings the largest entry of R^-1 near 1 */
    double *scratch; /* a strip of columns for each thread */
} reduction;

/* The first STRIP columns of R'^-1, row by row, for an upper triangular R of `size` rows that are
 * `ld` apart. A zero pivot gives a row of zeros. */
static void invert_columns(const double *r, int64_t ld, int64_t size, double *strip) {
    fr_zero(strip, size * STRIP);
    for (int64_t i = 0; i < fr_min(STRIP, size); i++) strip[i * STRIP + i] = 1;
    fr_solve_lower_strip(&(fr_factor){.size = size, .ld = ld, .r = (double *)r}, strip, STRIP);
}

/* Some columns of R'^-1. */
static void invert_strip(void *context, int64_t index, int thread) {
    const reduction *r = context;
    const int64_t n = r->f->unknowns, first = index * STRIP, left = n - first;
    double *strip = r->scratch + thread * n * STRIP;
    invert_columns(r->systems->cholesky + first * n + first, n, left, strip);
    for (int64_t i = 0; i < left; i++)
        fr_copy(strip + i * STRIP, r->f->basis + (first + i) * r->f->ld + first,
                fr_min(STRIP, left));
}

/* Some columns of the lower triangle of unit^2 R'^-1 R^-1. */
static void square_strip(void *context, int64_t index, int thread) {
    const reduction *r = context;
    const int64_t n = r->f->unknowns, ld = r->f->ld, first = index * STRIP;
    const int64_t width = fr_min(STRIP, n - first), depth = first + width;
    const double *rows = r->f->basis + first * ld;
    double *strip = r->scratch + thread * n * STRIP;
    for (int64_t d = 0; d < depth; d++) {
        for (int64_t j = 0; j < STRIP; j++)
            strip[d * STRIP + j] = j < width ? rows[j * ld + d] * r->unit * r->unit : 0;
    }
    for (int64_t i = first; i < n; i += BLOCK) {
        fr_multiply(1, r->f->basis + i * ld, ld, 1, strip, STRIP, r->t.m + i * r->t.ld + first,
                    r->t.ld, fr_min(BLOCK, n - i), fr_min(width, i + BLOCK - first), depth);
    }
}

/* Leaves the basis, with the right sides as further columns. The matrix that is reduced has
 * R'^-1 normal for a border, which turns that into the last coordinate. */
static fr_status reduce(fr_run *run, reduction *r) {
    const fr_ridge_systems *s = r->systems;
    const int64_t n = s->unknowns, ld = r->f->ld, strips = fr_ceil_div(n, STRIP);
    const double work = (double)n * (double)n * (double)n / 20;
    r->scratch = fr_doubles(run, fr_threads_for(run, strips, work) * n * STRIP);
    FR_TRY(fr_parallel_for(run, strips, work, invert_strip, r));
    double largest = fr_linalg()->largest(r->f->basis, n * ld), *border = r->t.m + n * r->t.ld;
    r->unit = largest > 0 ? fr_unit_for(largest) : 1;
    FR_TRY(fr_parallel_for(run, strips, work, square_strip, r));
    for (int64_t i = 0; i < n; i++) {
        double *row = r->f->basis + i * ld;
        if (s->normal) border[i] = fr_dot(row, s->normal, i + 1);
        for (int64_t k = 0; k < s->targets; k++)
            row[n + k] = s->plain ? fr_dot(row, s->right + k * n, i + 1) : s->right[k * n + i];
    }
    if (s->normal) fr_scale(fr_unit_for(fr_linalg()->largest(border, n)), border, border, n);
    FR_TRY(fr_tridiagonalise(run, &r->t));
    return fr_tridiagonal_rotate(run, &r->t, r->f->basis, n + s->targets, ld);
}

static void solve_shift(const reduction *r, int64_t fit) {
    const fr_ridge_path *f = r->f;
    const int64_t size = f->size;
    const double shift = r->systems->shifts[fit] / r->unit / r->unit;
    double *lower = f->lower + fit * size, *inverse_pivots = f->inverse_pivots + fit * size;
    for (int64_t j = 0; j < size; j++) {
        lower[j] = j ? shift * r->t.off[j] * inverse_pivots[j - 1] : 0;
        inverse_pivots[j] = 1 / (1 + shift * (r->t.diagonal[j] - lower[j] * r->t.off[j]));
    }
    for (int64_t k = 0; k < f->targets; k++) {
        const double *right = f->basis + f->unknowns + k;
        double *x = f->coordinates + (k * f->fits + fit) * size, carried = 0;
        for (int64_t j = 0; j < size; j++) x[j] = carried = right[j * f->ld] - lower[j] * carried;
        carried = 0;
        for (int64_t j = size - 1; j >= 0; j--) {
            x[j] = x[j] * inverse_pivots[j] - carried;
            carried = lower[j] * x[j];
        }
    }
}

/* Of R'R. */
static double largest_diagonal(const double *cholesky, int64_t n, double *sums) {
    fr_zero(sums, n);
    for (int64_t i = 0; i < n; i++) {
        for (int64_t j = i; j < n; j++) sums[j] += cholesky[i * n + j] * cholesky[i * n + j];
    }
    return fr_linalg()->largest(sums, n);
}

fr_status fr_ridge_path_init(fr_run *run, const fr_ridge_systems *s, fr_ridge_path *f) {
    const int64_t n = s->unknowns, room = fr_round_up(s->count, FR_FORMS_AT_ONCE) * n;
    *f = (fr_ridge_path){.unknowns = n,
                         .targets = s->targets,
                         .size = n - (s->normal != NULL),
                         .ld = fr_leading(n + s->targets),
                         .fits = 1};
    f->basis = fr_doubles(run, n * f->ld);
    f->lower = fr_doubles(run, room), f->inverse_pivots = fr_doubles(run, room);
    f->coordinates = fr_doubles(run, s->targets * s->count * n);
    f->conditions = fr_doubles(run, s->count);
    fr_allocation *mark = fr_mark(run);
    reduction r = {.systems = s, .f = f};
    FR_TRY(fr_tridiagonal_init(run, &r.t, n + 1));
    FR_TRY(reduce(run, &r));
    const double norm = fr_linalg()->largest(r.t.diagonal, n) / r.unit / r.unit;
    while (f->fits < s->count && s->shifts[f->fits] * norm <= MOST_GROWTH) f->fits++;
    const double largest = largest_diagonal(s->cholesky, n, r.scratch);
    for (int64_t fit = 0; fit < f->fits; fit++) {
        solve_shift(&r, fit);
        f->conditions[fit] = norm * (largest + s->shifts[fit]);
    }
    fr_release(run, mark);
    return FR_OK;
}

typedef struct {
    const fr_ridge_path *f;
    double *solutions, *diagonals;
} outputs;

static void solve_strip(void *context, int64_t index, int thread) {
    (void)thread;
    const outputs *o = context;
    const fr_ridge_path *f = o->f;
    const int64_t first = index * STRIP, width = fr_min(STRIP, f->unknowns - first);
    fr_multiply(1, f->coordinates, f->size, 1, f->basis + first, f->ld, o->solutions + first, f->ld,
                f->targets * f->fits, width, f->size);
    if (o->diagonals) {
        fr_tridiagonal_ops()->forms(f->lower, f->inverse_pivots, f->fits, f->size, f->basis + first,
                                    width, f->ld, o->diagonals + first);
    }
}

fr_status fr_ridge_path_solve(fr_run *run, const fr_ridge_path *f, double *solutions,
                              double *diagonals) {
    double work = (double)(f->size * f->unknowns) * (double)(f->fits * (f->targets + 3)) / 6;
    return fr_parallel_for(run, fr_ceil_div(f->unknowns, STRIP), work, solve_strip,
                           &(outputs){f, solutions, diagonals});
}

/* The equilibrated R'R, and the factor of it plus one shift. */
typedef struct {
    fr_factor gram, f;
    double *scratch;  /* a strip of columns for each thread */
    double *diagonal; /* of the inverse */
} shifted_system;

/* Some columns of the upper triangle of R'R, the last first as they take longest. */
static void gram_strip(void *context, int64_t index, int thread) {
    const shifted_system *s = context;
    const int64_t n = s->f.size, ld = s->f.ld, first = (fr_ceil_div(n, STRIP) - 1 - index) * STRIP;
    const int64_t width = fr_min(STRIP, n - first), height = first + width;
    double *strip = s->scratch + thread * n * STRIP;
    for (int64_t d = 0; d < height; d++) fr_copy(s->f.r + d * ld + first, strip + d * STRIP, width);
    for (int64_t i = 0; i < height; i += BLOCK) {
        const int64_t rows = fr_min(BLOCK, height - i);
        fr_multiply(1, s->f.r + i, 1, ld, strip, STRIP, s->gram.r + i * ld + first, ld, rows, width,
                    i + rows);
    }
}

/* Some of the inverse's diagonal: the squared lengths of the columns of R'^-1. */
static void diagonal_strip(void *context, int64_t index, int thread) {
    const shifted_system *s = context;
    const int64_t n = s->f.size, first = index * STRIP, left = n - first;
    double *strip = s->scratch + thread * n * STRIP, squares[STRIP] = {0};
    invert_columns(s->f.r + first * s->f.ld + first, s->f.ld, left, strip);
    for (const double *row = strip; row < strip + left * STRIP; row += STRIP) {
        for (int j = 0; j < STRIP; j++) squares[j] += row[j] * row[j];
    }
    for (int64_t j = first; j < fr_min(first + STRIP, n); j++)
        s->diagonal[j] = squares[j - first] * s->f.unit[j] * s->f.unit[j];
}

/* Solves one shift's systems, whose solutions are `apart` from each other. The normal c turns the
 * inverse Z into Z - Z c c'Z / c'Z c. Returns the most by which that shrinks an entry of the
 * diagonal, which loses as many digits. */
static double solve_confined(const fr_ridge_systems *systems, const shifted_system *s, double *x,
                             int64_t apart) {
    const int64_t n = systems->unknowns;
    const double *normal = systems->normal;
    double *zc = s->scratch, along = 1, most = 1;
    if (normal) {
        fr_copy(normal, zc, n);
        fr_factor_solve(&s->f, zc);
        along = fr_dot(normal, zc, n);
    }
    for (int64_t k = 0; k < systems->targets; k++, x += apart) {
        fr_copy(systems->right + k * n, x, n);
        fr_factor_solve(&s->f, x);
        if (normal) fr_axpy(-fr_dot(normal, x, n) / along, zc, x, n);
    }
    for (int64_t i = 0; normal && i < n; i++) {
        const double left = s->diagonal[i] - zc[i] / along * zc[i];
        most = left > 0 ? fmax(most, s->diagonal[i] / left) : INFINITY;
        s->diagonal[i] = left;
    }
    return most;
}

fr_status fr_ridge_solve_each(fr_run *run, const fr_ridge_systems *systems, double worst,
                              double *solutions, double *diagonals, double *condition) {
    const int64_t n = systems->unknowns, strips = fr_ceil_div(n, STRIP);
    const double work = fr_cholesky_work((double)n);
    shifted_system s = {.scratch = fr_doubles(run, fr_threads_for(run, strips, work) * n * STRIP)};
    FR_TRY(fr_factor_init(run, &s.f, n, 0));
    const int64_t ld = s.f.ld;
    for (int64_t i = 0; i < n; i++)
        fr_copy(systems->cholesky + i * n + i, s.f.r + i * ld + i, n - i);
    fr_equilibrate_columns(&s.f);
    const double unshifted = *condition = fr_inverse_norm(&s.f, 0, s.scratch);
    for (int64_t fit = 0; fit < systems->count && *condition <= worst; fit++) {
        if (fit == 1) {
            FR_TRY(fr_factor_init(run, &s.gram, n, 0));
            FR_TRY(fr_parallel_for(run, strips, work, gram_strip, &s));
        }
        for (int64_t i = 0; fit && i < n; i++) {
            fr_copy(s.gram.r + i * ld + i, s.f.r + i * ld + i, n - i);
            s.f.r[i * ld + i] += systems->shifts[fit] * s.f.unit[i] * s.f.unit[i];
        }
        if (fit) FR_TRY(fr_cholesky(run, &s.f, 0));
        s.diagonal = diagonals + fit * n;
        FR_TRY(fr_parallel_for(run, strips, work, diagonal_strip, &s));
        const double loss = solve_confined(systems, &s, solutions + fit * n, systems->count * n);
        *condition = fmax(*condition, unshifted * loss);
    }
    return FR_OK;
}
