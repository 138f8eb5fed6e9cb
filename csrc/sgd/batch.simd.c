#include "sgd/batch.h"
#include "design/formats.h"
#include "design/statistics_view.h"
#include "linalg/kernels.h"
#include "simd/elementary.h"

static void fill_standardisation(fr_sgd_standardisation *out) {
    const fr_sgd_standardisation f = *out;
    const fr_sgd_problem p = *f.problem;
    const int64_t columns = p.data->x->columns;
    vmask shifted = {0};
    for (int64_t j = 0; j < fr_padded(columns) + FR_PAD; j += LANES) {
        const int64_t at = fr_min(j, columns), left = columns - at;
        vec shift = vload_some(p.shift + at, left), scale = vload_some(p.scale + at, left);
        if (f.columns) {
            const vec frequency = vload_some(p.frequency + at, left);
            if (p.l2 > 0) scale = vmin(vsqrt(frequency * (p.most_decay / p.l2)), scale);
            scale = (vec)((vbits)scale >> 32 << 32);
            const vhalf decay = __builtin_convertvector(p.l2 * scale * scale / frequency, vhalf);
            FR_UNROLL for (int k = 0; k < LANES; k++) f.columns[j + k] =
                (fr_sgd_column){(uint32_t)(((vbits)scale)[k] >> 32), decay[k]};
        }
        shifted |= (vmask)(shift != 0.0);
        vstore(f.shift + j, shift), vstore(f.scale + j, scale);
        vstore(f.l1 + j, p.l1 * scale), vstore(f.decay + j, p.l2 * scale * scale);
    }
    out->shifted = vlanes_set(shifted);
}

/* What the shifts add to the intercept. */
static double shift_of(const fr_sgd_standardisation *f, const double *row) {
    return row && f->shifted ? fr_dot(row + 1, f->shift, f->problem->data->x->columns) : 0;
}

static double standardise(const fr_sgd_standardisation *f, const double *row, const double *more,
                          double *w, int64_t stride) {
    for (int64_t j = 0, columns = f->problem->data->x->columns; j < columns; j++)
        w[j * stride] = (more ? row[1 + j] + more[1 + j] : row[1 + j]) / f->scale[j];
    return (more ? *row + *more : *row) + (shift_of(f, row) + shift_of(f, more));
}

static void unstandardise(const fr_sgd_standardisation *f, const double *w, int64_t stride,
                          double intercept, const double *pattern, double *row) {
    for (int64_t j = 0, columns = f->problem->data->x->columns; j < columns; j++)
        row[1 + j] = pattern && pattern[j * stride] == 0 ? 0 : w[j * stride] * f->scale[j];
    *row = intercept - shift_of(f, row);
}

static void rates(fr_sgd_batch *batch, const fr_sgd_rates *schedule) {
    const double rate = schedule->rate, span = schedule->span, power = schedule->power;
    for (int64_t i = 0; i < batch->count; i += LANES) {
        vec age = 1.0 + ((vec){EACH_LANE(LANE_INDEX, 0)} + (batch->steps + (double)i)) / span;
        vec fall = power == 0     ? vset(1)
                   : power == 0.5 ? 1.0 / vsqrt(age)
                                  : vexp(-power * vlog(age));
        vstore(batch->rate + i, rate * fall);
    }
}

/* Past the first lines, the CPU's own prefetcher takes over. The count of lines does not depend on
 * `start`, so the loop's end can be predicted. */
FR_INLINE void prefetch_bytes(const void *start, int64_t bytes) {
    const uintptr_t last = (uintptr_t)fr_min(bytes, 1024) - 1;
    for (uintptr_t at = 0; at < last; at += 64)
        __builtin_prefetch((const void *)((uintptr_t)start + at));
    __builtin_prefetch((const void *)((uintptr_t)start + last));
}

FR_INLINE void fetch_dense(bool float32, const fr_sgd_standardisation *f, const fr_sgd_batch *b) {
    const int64_t end = b->count;
    const fr_design x = *f->problem->data->x;
    const int64_t item = float32 ? 4 : 8, last = (x.columns - 1) / LANES * LANES;
    const int64_t ahead = fr_clamp(2048 / (x.columns * item), 1, 16);
    const double *shift = f->shift, *scale = f->scale;
    for (int64_t i = -ahead; i < end; i++) {
        if (i + ahead < end)
            prefetch_bytes((const char *)x.values + b->rows[i + ahead] * x.row_stride * item,
                           x.columns * item);
        if (i < 0) continue;
        const int64_t row = b->rows[i], at = row * x.row_stride;
        double *out = b->z + i * fr_padded(x.columns);
        vec norm = vset(0), z = norm;
        for (int64_t j = 0; j < last; j += LANES) {
            z = (vload_as(x.values, at + j, float32) - vload(shift + j)) * vload(scale + j);
            vstore(out + j, z);
            norm += z * z;
        }
        if ((x.rows - 1 - row) * x.row_stride >= LANES) {
            z = vload_as(x.values, at + last, float32);
        } else { /* a whole vector would pass the end of X */
            for (int64_t j = last; j < x.columns; j++)
                z[j - last] = fr_value_at(x.values, at + j, float32);
        }
        z = vkeep(vfirst(x.columns - last), (z - vload(shift + last)) * vload(scale + last));
        vstore(out + last, z);
        b->norm[i] = vsum(norm + z * z);
    }
}

FR_INLINE double scale_of(fr_sgd_column column) {
    const uint64_t bits = (uint64_t)column.scale << 32;
    double scale;
    memcpy(&scale, &bits, sizeof scale);
    return scale;
}

FR_INLINE void fetch_sparse(bool float32, bool wide, bool shifted, const fr_sgd_standardisation *f,
                            const fr_sgd_batch *b) {
    enum { AHEAD = 6 };
    const int64_t end = b->count;
    const fr_design x = *f->problem->data->x;
    const int64_t item = float32 ? 4 : 8, index = wide ? 8 : 4, *offsets = b->offsets;
    const fr_sgd_column *columns = f->columns;
    const double *shift = f->shift;
    fr_sgd_entry *entries = b->entries;
    const int64_t usual = 1 + (int64_t)(1.2 * x.row_entries);
    for (int64_t i = -AHEAD; i < end; i++) {
        if (i + AHEAD < end) {
            prefetch_bytes((const char *)x.values + b->sources[i + AHEAD] * item, usual * item);
            prefetch_bytes((const char *)x.indices + b->sources[i + AHEAD] * index, usual * index);
        }
        if (i < 0) continue;
        double norm = 0;
        for (int64_t e = offsets[i], stop = offsets[i + 1], at = b->sources[i]; e < stop;
             e++, at++) {
            int64_t j = fr_index_at(x.indices, at, wide);
            double z = fr_value_at(x.values, at, float32);
            fr_sgd_column column = {0, 0};
            if (shifted) z -= shift[j];
            if (columns) column = columns[j], z *= scale_of(column);
            entries[e] = (fr_sgd_entry){z, (uint32_t)j, column.decay};
            norm += z * z;
        }
        b->norm[i] = norm;
    }
}

static void fetch(const fr_sgd_standardisation *f, const fr_sgd_batch *b) {
    const fr_data *data = f->problem->data;
    const fr_design *x = data->x;
    for (int64_t i = 0; i < b->count; i++) {
        int64_t row = b->rows[i];
        b->y[i] = data->y_bytes ? ((const uint8_t *)data->y)[row] : ((const double *)data->y)[row];
        b->weight[i] = (b->weights ? b->weights[row] : 1) * f->problem->weight_unit;
    }
    FR_UNROLL for (int type = 0; type < 8; type++) {
        if (x->ops->sparse && type == x->float32 + 2 * x->long_indices + 4 * f->shifted)
            fetch_sparse(type & 1, type & 2, type & 4, f, b);
        if (!x->ops->sparse && type < 2 && type == x->float32) fetch_dense(type, f, b);
    }
}

const fr_batch_kernels FR_KERNELS(fr_batches) = {fill_standardisation, standardise, unstandardise,
                                                 rates, fetch};
