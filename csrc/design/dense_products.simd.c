/* Products of a dense block. One output is bound by memory, so it reads X where it lies; several
 * are bound by arithmetic, so they centre the block once and use the matrix kernel. */
#include "design/dense_view.h"
#include "linalg/kernels.h"

enum { GROUP = 4, WIDEST = 6, SLICE = 24 };

FR_INLINE void predict_by_row(bool float32, dense_view *view, int64_t rows, const double *shift,
                              const double *coef, double intercept, double *z) {
    const int64_t last = (view->columns - 1) / LANES * LANES;
    const vmask inside = vfirst(view->columns - last);
    for (int64_t i = 0; i < rows; i += LANES) {
        vec sums[LANES];
        FR_UNROLL for (int k = 0; k < LANES; k++) {
            vec x = vload_as(view->values, (i + k) * view->stride + last, float32);
            sums[k] = vkeep(inside, (x - vload(shift + last)) * vload(coef + last));
        }
        prefetch(&view->next, lines_in(float32, LANES));
        for (int64_t j = 0; j < last; j += LANES) {
            vec centre = vload(shift + j), slope = vload(coef + j);
            prefetch(&view->next, lines_in(float32, LANES));
            FR_UNROLL for (int k = 0; k < LANES; k++) {
                vec x = vload_as(view->values, (i + k) * view->stride + j, float32);
                sums[k] = vfma(x - centre, slope, sums[k]);
            }
        }
        vstore(z + i, vsum_each(sums) + intercept);
    }
}

FR_INLINE int64_t predict_by_columns(bool float32, int count, dense_view *view, int64_t j,
                                     int64_t rows, const double *shift, const double *coef,
                                     double *z) {
    for (; j + count <= view->columns; j += count) {
        vec centre[GROUP], slope[GROUP];
        int64_t start[GROUP];
        FR_UNROLL for (int k = 0; k < count; k++) {
            centre[k] = vset(shift[j + k]), slope[k] = vset(coef[j + k]);
            start[k] = column_start(view, j + k);
        }
        for (int64_t i = 0; i < rows; i += LANES) {
            vec sum = vload(z + i);
            prefetch(&view->next, lines_in(float32, count));
            FR_UNROLL for (int k = 0; k < count; k++) {
                vec x = vload_as(view->values, start[k] + i, float32);
                sum = vfma(x - centre[k], slope[k], sum);
            }
            vstore(z + i, sum);
        }
    }
    return j;
}

FR_INLINE void one_predictor(bool float32, bool by_column, fr_block *block, const double *coef,
                             double intercept, double *z) {
    dense_view view = *view_of(block);
    const double *shift = block->standardisation->shift;
    if (by_column) {
        for (int64_t i = 0; i < block->ld; i += LANES) vstore(z + i, vset(intercept));
        int64_t j = predict_by_columns(float32, GROUP, &view, 0, block->ld, shift, coef, z);
        predict_by_columns(float32, 1, &view, j, block->ld, shift, coef, z);
    } else {
        predict_by_row(float32, &view, block->ld, shift, coef, intercept, z);
    }
}

FR_INLINE void transposed_strip(bool float32, int vectors, dense_view *view, int64_t j,
                                int64_t rows, const double *shift, const double *v, double *sum) {
    /* A few sums cannot hide the latency of an addition, so rows take turns among sets of them. */
    const int sets = vectors <= 2 ? 4 : vectors <= 4 ? 2 : 1;
    vec sums[4][WIDEST], centre[WIDEST];
    FR_UNROLL for (int k = 0; k < vectors; k++) {
        centre[k] = vload(shift + j + k * LANES);
        FR_UNROLL for (int s = 0; s < sets; s++) sums[s][k] = vset(0);
    }
    for (int64_t i = 0; i < rows; i += sets) {
        prefetch(&view->next, lines_in(float32, sets * vectors));
        FR_UNROLL for (int s = 0; s < sets; s++) {
            FR_UNROLL for (int k = 0; k < vectors; k++) {
                vec x = vload_as(view->values, (i + s) * view->stride + j + k * LANES, float32);
                sums[s][k] = vfma(x - centre[k], vset(v[i + s]), sums[s][k]);
            }
        }
    }
    FR_UNROLL for (int k = 0; k < vectors; k++) {
        FR_UNROLL for (int s = 1; s < sets; s++) sums[0][k] += sums[s][k];
        vadd_to(sum + j + k * LANES, vkeep(vfirst(view->columns - j - k * LANES), sums[0][k]));
    }
}

FR_INLINE void transposed_by_row(bool float32, dense_view *view, int64_t rows, const double *shift,
                                 const double *v, double *sum) {
    for (int64_t j = 0; j < view->columns;) {
        int64_t left = fr_ceil_div(view->columns - j, LANES), vectors = left > WIDEST ? 4 : left;
        FR_UNROLL for (int width = 1; width <= WIDEST; width++) {
            if (vectors == width) transposed_strip(float32, width, view, j, rows, shift, v, sum);
        }
        j += vectors * LANES;
    }
}

FR_INLINE void transposed_by_column(bool float32, dense_view *view, int64_t rows,
                                    const double *shift, const double *v, double *sum) {
    for (int64_t j = 0; j < view->columns; j += LANES) {
        vec sums[LANES], centre[LANES];
        FR_UNROLL for (int k = 0; k < LANES; k++) sums[k] = vset(0), centre[k] = vset(shift[j + k]);
        for (int64_t i = 0; i < rows; i += LANES) {
            vec square[LANES];
            prefetch(&view->next, lines_in(float32, LANES));
            load_square(float32, true, true, view, i, j, square);
            FR_UNROLL for (int k = 0; k < LANES; k++) {
                sums[k] = vfma(square[k] - centre[k], vload(v + i), sums[k]);
            }
        }
        vadd_to(sum + j, vkeep(vfirst(view->columns - j), vsum_each(sums)));
    }
}

FR_INLINE void one_transposed(bool float32, bool by_column, fr_block *block, const double *v,
                              double *sum) {
    dense_view view = *view_of(block);
    if (by_column)
        transposed_by_column(float32, &view, block->ld, block->standardisation->shift, v, sum);
    else
        transposed_by_row(float32, &view, block->ld, block->standardisation->shift, v, sum);
}

static void pack(fr_block *block, const double *scale, const double *factor, double *out,
                 int64_t ld) {
    packing to = {out, ld, LANES, scale, factor};
    WITH_LAYOUT(view_of(block), pack_columns, false, block, to, 0, block->x->columns);
}

void FR_KERNELS(fr_dense_rows)(fr_block *block, const double *factor, double *out, int64_t ld) {
    pack(block, block->standardisation->scale, factor, out, ld);
}

/* The block's d, row by row and `*ld` apart: in place if it stands so already. */
static const double *centred(fr_block *block, int64_t *ld) {
    dense_view *view = view_of(block);
    const bool in_place = !block->standardisation->shifted && !view->float32 && !view->by_column;
    *ld = in_place ? view->stride : fr_padded(view->columns);
    if (in_place) return view->values;
    if (!view->centred) pack(block, NULL, NULL, view->work, *ld);
    view->centred = true;
    return view->work;
}

/* Room for a value per row and output, after that for d. */
static double *room_by_row(const fr_block *block) {
    return view_of(block)->work + block->ld * fr_padded(block->x->columns);
}

/* The product in slices of rows, during which half of the next block is fetched. */
static void sliced_product(fr_block *block, fr_product p) {
    dense_view *view = view_of(block);
    int64_t rows = p.rows, lines = view->next_lines / (2 * fr_ceil_div(rows, SLICE)) + 1;
    for (int64_t i = 0; i < rows; i += SLICE) {
        p.fetch = view->next.at, p.fetch_bytes = take_run(&view->next, lines);
        prefetch(&view->next, lines - (int64_t)p.fetch_bytes / 64);
        p.rows = fr_min(SLICE, rows - i);
        FR_KERNELS(fr_linalg).product(&p);
        p.a += p.rows * p.a_row, p.c += p.rows * p.c_row;
    }
}

void FR_KERNELS(fr_dense_linear_predictor)(fr_block *block, const double *coef,
                                           const double *intercept, int64_t outputs, double *z) {
    if (outputs == 1) {
        WITH_LAYOUT(view_of(block), one_predictor, block, coef, *intercept, z);
        return;
    }
    int64_t columns = block->x->columns, width, stride = fr_padded(outputs);
    const double *d = centred(block, &width);
    double *by_row = room_by_row(block);
    fr_zero(by_row, block->ld * stride);
    sliced_product(block, (fr_product){.rows = block->ld,
                                       .columns = outputs,
                                       .depth = columns,
                                       .sign = 1,
                                       .a = d,
                                       .a_row = width,
                                       .a_depth = 1,
                                       .b = coef,
                                       .b_depth = stride,
                                       .c = by_row,
                                       .c_row = stride});
    for (int64_t k = 0; k < outputs; k += LANES) {
        for (int64_t i = 0; i < block->ld; i += LANES) {
            vec square[LANES];
            FR_UNROLL for (int l = 0; l < LANES; l++) square[l] =
                vload(by_row + (i + l) * stride + k);
            vtranspose(square);
            FR_UNROLL for (int l = 0; l < LANES; l++) {
                if (k + l < outputs)
                    vstore(z + (k + l) * block->ld + i, square[l] + intercept[k + l]);
            }
        }
    }
}

/* sum += d' v, for a d whose rows are `width` apart. */
static void add_transposed(fr_block *block, const double *d, int64_t width, const double *v,
                           int64_t outputs, double *sum) {
    int64_t columns = block->x->columns, stride = fr_padded(outputs);
    double *by_row = room_by_row(block);
    if (outputs == 1) {
        sliced_product(block, (fr_product){.rows = 1,
                                           .columns = columns,
                                           .depth = block->ld,
                                           .sign = 1,
                                           .a = v,
                                           .a_depth = 1,
                                           .b = d,
                                           .b_depth = width,
                                           .c = sum});
        return;
    }
    for (int64_t k = 0; k < outputs; k += LANES) {
        for (int64_t i = 0; i < block->ld; i += LANES) {
            vec square[LANES];
            FR_UNROLL for (int l = 0; l < LANES; l++) {
                square[l] = k + l < outputs ? vload(v + (k + l) * block->ld + i) : vset(0);
            }
            vtranspose(square);
            FR_UNROLL for (int l = 0; l < LANES; l++)
                vstore(by_row + (i + l) * stride + k, square[l]);
        }
    }
    sliced_product(block, (fr_product){.rows = columns,
                                       .columns = outputs,
                                       .depth = block->ld,
                                       .sign = 1,
                                       .a = d,
                                       .a_row = 1,
                                       .a_depth = width,
                                       .b = by_row,
                                       .b_depth = stride,
                                       .c = sum,
                                       .c_row = stride});
}

void FR_KERNELS(fr_dense_transposed)(fr_block *block, const double *v, int64_t outputs,
                                     double *sum) {
    if (outputs == 1) {
        WITH_LAYOUT(view_of(block), one_transposed, block, v, sum);
        return;
    }
    int64_t width;
    const double *d = centred(block, &width);
    add_transposed(block, d, width, v, outputs, sum);
}

void FR_KERNELS(fr_dense_squares)(fr_block *block, const double *v, int64_t outputs, double *sum) {
    dense_view *view = view_of(block);
    int64_t width = fr_padded(view->columns);
    pack(block, block->standardisation->scale, NULL, view->work, width);
    view->centred = false;
    for (int64_t i = 0; i < block->ld; i++) {
        vmask counted = (vmask)(vset(block->weight[i]) > 0.0);
        for (double *s = view->work + i * width; s < view->work + (i + 1) * width; s += LANES)
            vstore(s, vkeep(counted, vload(s) * vload(s)));
    }
    add_transposed(block, view->work, width, v, outputs, sum);
}
