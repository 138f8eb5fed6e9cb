/* The table design: its blocks, products and moments. */
#include "design/formats.h"
#include "design/table_view.h"
#include "linalg/double_double.h"
#include "simd/compensated.h"

enum { BLOCK_ROWS = 256, LONG_BLOCK_ROWS = 1024 };
enum { VIEW_DOUBLES = (sizeof(table_view) / sizeof(double) / FR_PAD + 1) * FR_PAD };

static const fr_design_ops *const dense = &FR_KERNELS(fr_dense);

/* The scratch is the view and its arrays, then that of the numbers' block, then the work. */
static int64_t view_size(const fr_table *table, int64_t rows) {
    return VIEW_DOUBLES + 2 * fr_padded(table->numbers.columns) +
           rows * (3 * table->category_count + 2);
}

/* Sums by level pay only if a block has several rows of each, and matter most to a Gram matrix. */
static int64_t block_rows(const fr_table *table, fr_use use, bool sampled) {
    if (use == FR_USE_ROWS) return FR_QR_ROWS;
    for (int64_t c = 0; use == FR_USE_GRAM && !sampled && c < table->category_count; c++) {
        const int64_t levels = table->categories[c].count;
        if (levels > BLOCK_ROWS / 4 && levels <= LONG_BLOCK_ROWS / 2 && table->numbers.columns < 32)
            return LONG_BLOCK_ROWS;
    }
    return BLOCK_ROWS;
}

static fr_plan plan(const fr_design *x, fr_use use, int64_t outputs, bool sampled) {
    const fr_table *table = x->values;
    const int64_t numbers = table->numbers.columns, stride = fr_padded(outputs);
    const int64_t rows = fr_min(block_rows(table, use, sampled), fr_padded(x->rows));
    const int64_t width = fr_padded(numbers + 1 + outputs);
    int64_t scratch = view_size(table, rows) + width * (stride + 5) + rows * (2 * stride + 8);
    if (use != FR_USE_PRODUCTS) scratch += rows * width;
    if (use == FR_USE_GRAM) scratch += FR_KERNELS(fr_table_gram_room)(x, rows, outputs);
    if (numbers) {
        const fr_design one_block = fr_take_rows(&table->numbers, NULL, rows);
        fr_plan own = dense->plan(&one_block, use, outputs, sampled);
        scratch += fr_padded(own.scratch) * fr_ceil_div(rows, own.rows);
    }
    return (fr_plan){.rows = rows, .scratch = scratch};
}

FR_INLINE void read_levels(int bytes, const fr_block *block, const fr_category *category,
                           int32_t *level, double *on) {
    const fr_codes codes = {category->codes.items, bytes};
    const int32_t *level_of = category->level_of;
    const int64_t *index = block->x->index, start = block->start, rows = block->rows;
    if (index) {
        for (int64_t i = 0; i < rows; i++) level[i] = level_of[fr_code_at(codes, index[start + i])];
    } else {
        FR_UNROLL for (int64_t i = 0; i < rows; i++) {
            level[i] = level_of[fr_code_at(codes, start + i)];
        }
    }
    for (int64_t i = rows; i < block->ld; i++) level[i] = -1;
    for (int64_t i = 0, ld = block->ld; i < ld; i++) {
        const int32_t none = level[i] >> 31; /* -1 or 0, without a branch */
        on[i] = 1 + none, level[i] &= ~none;
    }
}

static void read_values(const fr_block *block, const double *values, const double *on,
                        double *out) {
    const int64_t *index = block->x->index, start = block->start, rows = block->rows;
    if (index) {
        for (int64_t i = 0; i < rows; i++) out[i] = values[index[start + i]] * on[i];
    } else {
        for (int64_t i = 0; i < rows; i++) out[i] = values[start + i] * on[i];
    }
    fr_zero(out + rows, block->ld - rows);
}

static void open(fr_block *block) {
    const fr_table *table = block->x->values;
    const int64_t room = block->plan->rows, numbers = table->numbers.columns;
    table_view *view = view_of(block);
    if (!view->table) {
        view->table = table;
        view->standardisation.shift = block->scratch + VIEW_DOUBLES;
        view->standardisation.scale = view->standardisation.shift + fr_padded(numbers);
        view->ones = view->standardisation.scale + fr_padded(numbers);
        view->on = view->ones + room;
        view->values = view->on + table->category_count * room;
        view->rising = (int32_t *)(view->values + table->category_count * room);
        view->level = view->rising + room;
        for (int32_t i = 0; i < room; i++) view->rising[i] = i, view->ones[i] = 1;
        view->numbers = fr_take_rows(&table->numbers, block->x->index, block->x->rows);
        view->standardisation.shifted = block->standardisation->shifted;
        for (int64_t j = 0; j < numbers; j++) {
            view->standardisation.shift[j] =
                block->standardisation->shift[table->number_columns[j]];
            view->standardisation.scale[j] =
                block->standardisation->scale[table->number_columns[j]];
        }
    }
    view->block = *block;
    view->block.x = &view->numbers, view->block.standardisation = &view->standardisation;
    view->block.scratch += view_size(table, room);
    if (numbers) dense->open(&view->block);
    for (int64_t c = 0; c < table->category_count; c++) {
        const fr_category *category = table->categories + c;
        FR_UNROLL for (int bytes = 1; bytes <= 4; bytes *= 2) {
            if (category->codes.bytes == bytes)
                read_levels(bytes, block, category, view->level + c * block->ld,
                            view->on + c * block->ld);
        }
        if (category->values)
            read_values(block, category->values, view->on + c * block->ld,
                        view->values + c * block->ld);
    }
}

/* The numbers' part of a value per column, in rows of `stride`. */
static double *numbers_part(const fr_table *table, const double *whole, int64_t stride,
                            double **work) {
    double *part = take_zeros(work, fr_padded(table->numbers.columns) * stride);
    for (int64_t j = 0; j < table->numbers.columns; j++) {
        for (int64_t k = 0; k < stride; k++)
            part[j * stride + k] = whole[table->number_columns[j] * stride + k];
    }
    return part;
}

static void put_back(const fr_table *table, const double *part, int64_t stride, double *whole) {
    for (int64_t j = 0; j < table->numbers.columns; j++) {
        for (int64_t k = 0; k < stride; k++)
            whole[table->number_columns[j] * stride + k] = part[j * stride + k];
    }
}

/* A column is shifted only if every row of positive weight has it, so any of them will tell. */
static int64_t shifted_column(const fr_block *block, int64_t c) {
    const table_view *view = view_of(block);
    int64_t i = 0;
    while (i + 1 < block->rows && !(block->weight[i] > 0)) i++;
    const int64_t j = view->table->categories[c].first + view->level[c * block->ld + i];
    return block->standardisation->shift[j] ? j : -1;
}

static void add_level_products(const fr_block *block, int64_t c, const double *coef, double *z) {
    const int64_t ld = block->ld;
    const int32_t *level = view_of(block)->level + c * ld;
    const double *x = entries_of(block, c);
    for (int64_t i = 0; i < ld; i += LANES)
        vstore(z + i, vfma(gather(coef, level + i), vload(x + i), vload(z + i)));
}

/* The same for all categories and up to LANES outputs. A level's coefficients lie side by side, so
 * the sums of LANES rows are formed row by row, and then transposed. */
static void add_level_rows(const fr_block *block, const double *coef, int64_t stride, int64_t count,
                           double *z) {
    const table_view view = *view_of(block);
    const int64_t ld = block->ld;
    for (int64_t i = 0; i < ld; i += LANES) {
        vec square[LANES] = {0};
        for (int64_t c = 0; c < view.table->category_count; c++) {
            const double *own = coef + view.table->categories[c].first * stride;
            const double *x = entries_of(block, c) + i;
            const int32_t *level = view.level + c * ld + i;
            FR_UNROLL for (int r = 0; r < LANES; r++) {
                square[r] = vfma(vset(x[r]), vload(own + level[r] * stride), square[r]);
            }
        }
        vtranspose(square);
        FR_UNROLL for (int k = 0; k < LANES; k++) {
            if (k < count) vadd_to(z + k * ld + i, square[k]);
        }
    }
}

static void linear_predictor(fr_block *block, const double *coef, const double *intercept,
                             int64_t count, double *z) {
    table_view *view = view_of(block);
    const fr_table *table = view->table;
    const int64_t stride = fr_output_stride(count), ld = block->ld;
    double *work = work_of(block), *constant = take(&work, count);
    fr_copy(intercept, constant, count);
    for (int64_t c = 0; block->standardisation->shifted && c < table->category_count; c++) {
        const int64_t j = shifted_column(block, c);
        if (j >= 0) fr_axpy(-block->standardisation->shift[j], coef + j * stride, constant, count);
    }
    if (table->numbers.columns) {
        dense->linear_predictor(&view->block, numbers_part(table, coef, stride, &work), constant,
                                count, z);
    } else {
        for (int64_t k = 0; k < count; k++) fr_scale(constant[k], view->ones, z + k * ld, ld);
    }
    if (count == 1) {
        for (int64_t c = 0; c < table->category_count; c++)
            add_level_products(block, c, coef + table->categories[c].first, z);
        return;
    }
    for (int64_t k = 0; k < count; k += LANES)
        add_level_rows(block, coef + k, stride, fr_min(LANES, count - k), z + k * ld);
}

static inline void add_level_sums(level_sums s, double *to) {
    for (int64_t e = 0; e < s.count; e++) to[s.level[e]] += s.amount[e];
}

/* `transposed`, or with `squared` the operation `squares`. */
FR_INLINE void add_transposed(bool squared, fr_block *block, const double *v, int64_t count,
                              double *sum) {
    table_view *view = view_of(block);
    const fr_table *table = view->table;
    const fr_standardisation standardisation = *block->standardisation;
    const int64_t stride = fr_output_stride(count);
    double *work = work_of(block), *by_row = NULL;
    if (table->numbers.columns) {
        double *part = numbers_part(table, sum, stride, &work);
        (squared ? dense->squares : dense->transposed)(&view->block, v, count, part);
        put_back(table, part, stride, sum);
    }
    if (count > 1) {
        by_row = take_zeros(&work, block->ld * stride);
        FR_KERNELS(fr_linalg).transpose(v, block->ld, by_row, stride, count, block->rows);
    }
    double *entries = take(&work, block->ld);
    for (int64_t c = 0; c < table->category_count; c++) {
        /* Values are standardised row by row, and ones after they have been summed. */
        const bool valued = has_values(block, c);
        const double *amounts = by_row ? view->ones : v;
        if (valued) {
            double *spare = work;
            standardise_entries(squared, block, c,
                                squared ? counted_rows(block, &spare) : view->ones, entries);
            if (squared) multiply(block, entries, entries, entries);
            multiply(block, amounts, entries, entries);
            amounts = entries;
        }
        const level_sums s = by_row
                                 ? sum_rows_by_level(block, c, amounts, by_row, count, stride, work)
                                 : sum_by_level(block, c, amounts, work);
        const int64_t first = table->categories[c].first;
        if (!by_row && (valued || (!squared && shifted_column(block, c) < 0))) {
            add_level_sums(s, sum + first);
            continue;
        }
        for (int64_t e = 0; e < s.count; e++) {
            const int64_t j = first + s.level[e];
            const double one = valued    ? 1
                               : squared ? scaled_one(&standardisation, j)
                                         : 1 - standardisation.shift[j];
            const double amount = s.amount[e] * (squared ? one * one : one);
            if (by_row)
                add_multiple(amount, s.values + e * stride, sum + j * stride, count);
            else
                sum[j] += amount;
        }
    }
}

static void transposed(fr_block *block, const double *v, int64_t count, double *sum) {
    add_transposed(false, block, v, count, sum);
}

static void squares(fr_block *block, const double *v, int64_t count, double *sum) {
    add_transposed(true, block, v, count, sum);
}

static void number_moments(fr_block *block, const fr_moments *m, double counted, double *work) {
    const fr_table *table = view_of(block)->table;
    double *whole[] = {m->sum, m->squares, m->above, m->below, m->missing}, *part[5] = {NULL};
    const int count = m->missing ? 5 : 4;
    for (int k = 0; k < count; k++) part[k] = numbers_part(table, whole[k], 1, &work);
    const fr_moments own = {
        .sum = part[0], .squares = part[1], .above = part[2], .below = part[3], .missing = part[4]};
    dense->moments(&view_of(block)->block, &own);
    for (int k = 0; k < count; k++) put_back(table, part[k], 1, whole[k]);
    for (int64_t j = 0; j < table->numbers.columns; j++)
        m->stored[table->number_columns[j]] += counted;
}

static void value_moments(const fr_block *block, int64_t c, const fr_moments *m,
                          const double *counted, double *work) {
    const int64_t first = view_of(block)->table->categories[c].first;
    const int32_t *level = view_of(block)->level + c * block->ld;
    double *entries = take(&work, block->ld), *power = take(&work, block->ld);
    double *above = m->above + first, *below = m->below + first;
    standardise_entries(false, block, c, counted, entries);
    for (int64_t i = 0; i < block->rows; i++) {
        const double d = entries[i];
        if (d > above[level[i]]) above[level[i]] = d;
        if (-d > below[level[i]]) below[level[i]] = -d;
    }
    add_level_sums(sum_by_level(block, c, counted, work), m->stored + first);
    standardise_entries(true, block, c, counted, entries);
    multiply(block, block->weight, entries, power);
    add_level_sums(sum_by_level(block, c, power, work), m->sum + first);
    multiply(block, power, entries, power);
    add_level_sums(sum_by_level(block, c, power, work), m->squares + first);
}

static void moments(fr_block *block, const fr_moments *sums) {
    const fr_table *table = view_of(block)->table;
    const fr_moments m = *sums;
    const fr_standardisation standardisation = *block->standardisation;
    double *work = work_of(block), *counted = counted_rows(block, &work);
    double *spare = take(&work, 2 * block->ld) + 2 * block->ld;
    if (table->numbers.columns)
        number_moments(block, sums, fr_linalg()->sum(counted, block->ld), work);
    for (int64_t c = 0; c < table->category_count; c++) {
        if (has_values(block, c)) {
            value_moments(block, c, sums, counted, work);
            continue;
        }
        const level_sums weight = sum_by_level(block, c, block->weight, work);
        const level_sums rows = block->weighted ? sum_by_level(block, c, counted, spare) : weight;
        for (int64_t e = 0; e < rows.count; e++) {
            const int64_t j = table->categories[c].first + rows.level[e];
            const double d = rows.amount[e] ? 1 - standardisation.shift[j] : 0,
                         s = d * standardisation.scale[j];
            m.sum[j] += weight.amount[e] * s;
            m.squares[j] += weight.amount[e] * s * s;
            m.above[j] = d > m.above[j] ? d : m.above[j];
            m.below[j] = -d > m.below[j] ? -d : m.below[j];
            m.stored[j] += rows.amount[e];
        }
    }
}

static void add_exact_products(const fr_block *block, int64_t c, fr_exact coef, fr_exact z) {
    const int64_t first = view_of(block)->table->categories[c].first;
    const int32_t *level = view_of(block)->level + c * block->ld;
    const double *x = entries_of(block, c);
    for (int64_t i = 0; i < block->ld; i += LANES) {
        vec high = vload(z.high + i), low = vload(z.low + i);
        vcompensated_product(&high, &low, vload(x + i), gather(coef.high + first, level + i),
                             gather(coef.low + first, level + i));
        vstore(z.high + i, high), vstore(z.low + i, low);
    }
}

/* Takes 2 arrays of work. */
static void add_exact_sums(const fr_block *block, int64_t c, fr_exact v, fr_exact sum,
                           double *work) {
    const int64_t first = view_of(block)->table->categories[c].first;
    const int32_t *level = view_of(block)->level + c * block->ld;
    const double *x = entries_of(block, c);
    double *high = take(&work, block->ld), *low = take(&work, block->ld);
    for (int64_t i = 0; i < block->ld; i += LANES) {
        const vec entry = vload(x + i), factor = vload(v.high + i), product = entry * factor;
        vstore(high + i, product);
        vstore(low + i, vfma(entry, vload(v.low + i), vproduct_error(entry, factor, product)));
    }
    for (int64_t i = 0; i < block->rows; i++) {
        const int64_t j = first + level[i];
        const fr_dd total = fr_two_sum(sum.high[j], high[i]);
        sum.high[j] = total.high, sum.low[j] += total.low + low[i];
    }
}

static fr_exact exact_part(const fr_table *table, fr_exact whole, double *work) {
    double *high = numbers_part(table, whole.high, 1, &work);
    return (fr_exact){high, numbers_part(table, whole.low, 1, &work)};
}

static void exact_linear_predictor(fr_block *block, fr_exact coef, fr_exact z) {
    table_view *view = view_of(block);
    if (view->numbers.columns)
        dense->exact_linear_predictor(&view->block, exact_part(view->table, coef, work_of(block)),
                                      z);
    for (int64_t c = 0; c < view->table->category_count; c++) add_exact_products(block, c, coef, z);
}

static void exact_transposed(fr_block *block, fr_exact v, fr_exact sum) {
    table_view *view = view_of(block);
    if (view->numbers.columns) {
        const fr_exact part = exact_part(view->table, sum, work_of(block));
        dense->exact_transposed(&view->block, v, part);
        put_back(view->table, part.high, 1, sum.high), put_back(view->table, part.low, 1, sum.low);
    }
    for (int64_t c = 0; c < view->table->category_count; c++)
        add_exact_sums(block, c, v, sum, work_of(block));
}

static void rows(fr_block *block, const double *factor, double *out, int64_t ld) {
    table_view *view = view_of(block);
    const fr_table *table = view->table;
    const int64_t width = fr_padded(table->numbers.columns);
    double *work = work_of(block), *numbers = take(&work, block->ld * width);
    if (width) dense->rows(&view->block, factor, numbers, width);
    for (int64_t i = 0; i < block->ld; i++, out += ld) {
        fr_zero(out, fr_padded(block->x->columns));
        put_back(table, numbers + i * width, 1, out);
        for (int64_t c = 0, at = i; c < table->category_count; c++, at += block->ld) {
            const int64_t j = table->categories[c].first + view->level[at];
            const double d =
                entries_of(block, c)[i] - view->on[at] * block->standardisation->shift[j];
            out[j] = d * factor[i] * block->standardisation->scale[j];
        }
    }
}

const fr_design_ops FR_KERNELS(fr_tabular) = {
    .sparse = true,
    .plan = plan,
    .open = open,
    .linear_predictor = linear_predictor,
    .transposed = transposed,
    .squares = squares,
    .moments = moments,
    .exact_linear_predictor = exact_linear_predictor,
    .exact_transposed = exact_transposed,
    .gram = FR_KERNELS(fr_table_gram),
    .rows = rows,
};
