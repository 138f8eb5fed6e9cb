#include "design/rescale.h"
#include "design/formats.h"
#include "design/items.h"
#include "simd/vector.h"

FR_INLINE vec rescaled(bool inverse, vec x, vec shift, vec scale) {
    return inverse ? x * scale + shift : (x - shift) / scale;
}

/* `count` items, `stride` apart, to contiguous places. A row's shifts and scales are arrays, and
 * a column's are the first of each. Returns the largest magnitudes, given those so far. */
FR_INLINE vec rescale_line(bool float32, bool is_row, const fr_rescaling *job, int64_t from,
                           int64_t stride, int64_t to, int64_t count, int64_t column, vec largest) {
    const void *values = job->x->values;
    const double *shift = job->shift + column, *scale = job->scale + column;
    const bool inverse = job->inverse;
    void *out = job->out;
    for (int64_t i = 0; count >= LANES && i < count; i += LANES) {
        int64_t at = fr_min(i, count - LANES); /* the last vector overlaps the one before */
        vec x = vset(0);
        if (stride == 1) {
            x = vload_as(values, from + at, float32);
        } else {
            FR_UNROLL for (int k = 0; k < LANES; k++) {
                x[k] = fr_value_at(values, from + (at + k) * stride, float32);
            }
        }
        x = rescaled(inverse, x, is_row ? vload(shift + at) : vset(*shift),
                     is_row ? vload(scale + at) : vset(*scale));
        vstore_as(out, to + at, x, float32);
        largest = vmax(vabs(x), largest);
    }
    for (int64_t i = 0; count < LANES && i < count; i++) {
        vec x = rescaled(inverse, vset(fr_value_at(values, from + i * stride, float32)),
                         vset(shift[is_row ? i : 0]), vset(scale[is_row ? i : 0]));
        fr_set_value(out, to + i, x[0], float32);
        largest = vmax(vabs(x), largest);
    }
    return largest;
}

FR_INLINE double rescale_rows(bool float32, const fr_rescaling *job, int64_t start, int64_t count) {
    const fr_design x = *job->x;
    vec largest = vset(0);
    for (int64_t j = 0; job->by_column && j < x.columns; j++) {
        largest = rescale_line(float32, false, job, fr_column_start(&x, j) + start, 1,
                               j * x.rows + start, count, j, largest);
    }
    for (int64_t i = start; !job->by_column && i < start + count; i++) {
        largest = rescale_line(float32, true, job, i * x.row_stride, x.column_stride, i * x.columns,
                               x.columns, 0, largest);
    }
    return vlargest(largest);
}

/* Converts each line into its place in the output, and rescales it there. Not for the
 * inverse. Returns a bound on the magnitudes. */
static double rescale_integers(const fr_rescaling *job, int64_t start, int64_t count) {
    const fr_design *x = job->x;
    const int64_t columns = x->columns;
    const double *restrict shift = job->shift, *restrict scale = job->scale;
    for (int64_t j = 0; job->by_column && j < columns; j++) {
        double *restrict out = (double *)job->out + j * x->rows + start;
        FR_KERNELS(fr_items).read(x, fr_column_start(x, j) + start, 1, count, 0, out);
        for (int64_t i = 0; i < count; i++) out[i] = (out[i] - shift[j]) / scale[j];
    }
    for (int64_t i = start; !job->by_column && i < start + count; i++) {
        double *restrict out = (double *)job->out + i * columns;
        FR_KERNELS(fr_items).read(x, i * x->row_stride, x->column_stride, columns, 0, out);
        for (int64_t j = 0; j < columns; j++) out[j] = (out[j] - shift[j]) / scale[j];
    }
    double bound = 0;
    for (int64_t j = 0; j < columns; j++)
        bound =
            __builtin_fmax(bound, (0x1p64 + __builtin_fabs(shift[j])) / __builtin_fabs(scale[j]));
    return bound;
}

static double rows(const fr_rescaling *job, int64_t start, int64_t count) {
    if (job->x->integer) return rescale_integers(job, start, count);
    return job->x->float32 ? rescale_rows(true, job, start, count)
                           : rescale_rows(false, job, start, count);
}

const fr_rescale_kernel FR_KERNELS(fr_rescaler) = {rows};
