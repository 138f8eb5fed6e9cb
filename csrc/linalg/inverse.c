#include "linalg/inverse.h"
#include "runtime/parallel.h"

enum { STRIP = FR_INVERSE_STRIP, BLOCK = 8 };

void fr_invert_strip(const double *r, int64_t ld, int64_t size, double *strip) {
    fr_zero(strip, size * STRIP);
    for (int64_t i = 0; i < size; i++) {
        const int64_t top = i / BLOCK * BLOCK;
        double *row = strip + i * STRIP, pivot = r[i * ld + i];
        if (i == top)
            fr_multiply(-1, r + i, 1, ld, strip, STRIP, row, STRIP, fr_min(BLOCK, size - i), STRIP,
                        i);
        fr_multiply(-1, r + top * ld + i, 1, ld, strip + top * STRIP, STRIP, row, STRIP, 1, STRIP,
                    i - top);
        if (i < STRIP) row[i] += 1;
        fr_scale(pivot ? 1 / pivot : 0, row, row, STRIP);
    }
}

typedef struct {
    const fr_factor *f;
    double *scratch, *diagonal;
} job;

static void sum_strip(void *context, int64_t index, int thread) {
    const job *j = context;
    const fr_factor *f = j->f;
    const int64_t first = index * STRIP, left = f->size - first;
    double *strip = j->scratch + thread * f->size * STRIP, squares[STRIP] = {0};
    fr_invert_strip(f->r + first * f->ld + first, f->ld, left, strip);
    for (const double *row = strip; row < strip + left * STRIP; row += STRIP) {
        for (int k = 0; k < STRIP; k++) squares[k] += row[k] * row[k];
    }
    for (int64_t k = 0; k < fr_min(STRIP, left); k++)
        j->diagonal[first + k] = squares[k] * f->unit[first + k] * f->unit[first + k];
}

fr_status fr_inverse_diagonal(fr_run *run, const fr_factor *f, double *diagonal) {
    const int64_t strips = fr_ceil_div(f->size, STRIP);
    const double work = fr_cholesky_work((double)f->size);
    fr_allocation *mark = fr_mark(run);
    double *scratch =
        fr_alloc_unset(run, fr_threads_for(run, strips, work) * f->size * STRIP, sizeof(double));
    FR_TRY(fr_parallel_for(run, strips, work, sum_strip, &(job){f, scratch, diagonal}));
    fr_release(run, mark);
    return FR_OK;
}
