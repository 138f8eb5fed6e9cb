#include "linalg/tridiagonal.h"
#include "runtime/parallel.h"

#include <math.h>

enum { STRIP = 24, PANEL = 16 };

fr_status fr_tridiagonal_init(fr_run *run, fr_tridiagonal *t, int64_t size) {
    *t = (fr_tridiagonal){.size = size, .ld = fr_leading(size)};
    t->m = fr_doubles(run, fr_padded(size) * t->ld);
    t->diagonal = fr_doubles(run, size), t->off = fr_doubles(run, size);
    return run->status;
}

/* Replaces x with the u for which (I - u u') x is zero but for its last entry, and returns that. */
static double make_reflection(double *x, int64_t count) {
    double norm = sqrt(fr_dot(x, x, count)), last = x[count - 1];
    if (!(norm > 1e-100)) return fr_zero(x, count), 0;
    x[count - 1] += copysign(norm, last);
    fr_scale(1 / sqrt(norm * (norm + fabs(last))), x, x, count);
    return -copysign(norm, last);
}

/* One reading of the matrix applies the last reflection, v with its w, and prepares the next, u. */
typedef struct {
    const fr_tridiagonal *t;
    int64_t blocks;
    double *v, *w, *u;
} step;

static void sweep_block(void *context, int64_t term, double *p, double *scratch) {
    (void)scratch;
    const step *s = context;
    int64_t longest_first = s->blocks - 1 - term;
    fr_tridiagonal_ops()->sweep(s->t->m, s->t->ld, longest_first * FR_PAD, s->v, s->w, s->u, p);
}

fr_status fr_tridiagonalise(fr_run *run, fr_tridiagonal *t) {
    fr_allocation *mark = fr_mark(run);
    step s = {t, 0, fr_doubles(run, t->ld), fr_doubles(run, t->ld), fr_doubles(run, t->ld)};
    double *p = fr_doubles(run, t->ld);
    FR_TRY(run->status);
    for (int64_t i = 0; i < t->size; i++) {
        for (int64_t j = i / FR_PAD * FR_PAD; j < i; j++) t->m[j * t->ld + i] = t->m[i * t->ld + j];
    }
    for (int64_t i = t->size - 1;; i--) {
        double *row = t->m + i * t->ld;
        fr_axpy(-s.v[i], s.w, row, i + 1), fr_axpy(-s.w[i], s.v, row, i + 1);
        t->diagonal[i] = row[i];
        fr_zero(row + i, t->ld - i);
        if (i == 0) break;
        t->off[i] = make_reflection(row, i);
        s.v[i] = s.w[i] = 0;
        s.blocks = fr_ceil_div(i, FR_PAD);
        fr_copy(row, s.u, fr_padded(i));
        fr_sum sum = {.terms = s.blocks,
                      .size = fr_padded(i),
                      .term_work = 4 * (double)i,
                      .context = &s,
                      .add = sweep_block};
        FR_TRY(fr_parallel_sum(run, &sum, p));
        fr_copy(row, s.v, i), fr_copy(p, s.w, i);
        fr_axpy(-fr_dot(p, row, i) / 2, row, s.w, i);
    }
    fr_release(run, mark);
    return FR_OK;
}

typedef struct {
    const fr_tridiagonal *t;
    double *w, *scratch;
    double *overlaps; /* [i][k]: reflection i times the k-th of its panel */
    int64_t columns, ld;
} rotation;

/* The reflections first..first+count-1, the last of them first, as two matrix products. */
static void reflect_panel(const rotation *r, int64_t first, int64_t count, double *strip) {
    const int64_t ld = r->t->ld, length = first + count - 1;
    const double *u = r->t->m + first * ld;
    double along[PANEL * STRIP] = {0};
    fr_multiply(1, u, ld, 1, strip, STRIP, along, STRIP, count, STRIP, length);
    for (int64_t k = count - 2; k >= 0; k--) {
        fr_multiply(-1, r->overlaps + (first + k) * PANEL + k + 1, 0, 1, along + (k + 1) * STRIP,
                    STRIP, along + k * STRIP, STRIP, 1, STRIP, count - k - 1);
    }
    fr_multiply(-1, u, 1, ld, along, STRIP, strip, STRIP, length, STRIP, count);
}

static void rotate_strip(void *context, int64_t index, int thread) {
    const rotation *r = context;
    const int64_t size = r->t->size, width = fr_min(STRIP, r->columns - index * STRIP);
    double *strip = r->scratch + thread * size * STRIP, *w = r->w + index * STRIP;
    for (int64_t i = 0; i < size - 1; i++) fr_copy(w + i * r->ld, strip + i * STRIP, width);
    for (int64_t first = (size - 1) / PANEL * PANEL; first >= 0; first -= PANEL)
        reflect_panel(r, first, fr_min(PANEL, size - first), strip);
    for (int64_t i = 0; i < size - 1; i++) fr_copy(strip + i * STRIP, w + i * r->ld, width);
}

fr_status fr_tridiagonal_rotate(fr_run *run, const fr_tridiagonal *t, double *w, int64_t columns,
                                int64_t ld) {
    const int64_t size = t->size, strips = fr_ceil_div(columns, STRIP);
    const double work = (double)size * (double)size * (double)columns / 6;
    fr_allocation *mark = fr_mark(run);
    double *scratch = fr_doubles(run, fr_threads_for(run, strips, work) * size * STRIP);
    rotation r = {t, w, scratch, fr_doubles(run, size * PANEL), columns, ld};
    FR_TRY(run->status);
    for (int64_t i = 0; i < size; i++) {
        for (int64_t later = i + 1; later < size && later % PANEL; later++)
            r.overlaps[i * PANEL + later % PANEL] =
                fr_dot(t->m + i * t->ld, t->m + later * t->ld, i);
    }
    FR_TRY(fr_parallel_for(run, strips, work, rotate_strip, &r));
    fr_release(run, mark);
    return FR_OK;
}
