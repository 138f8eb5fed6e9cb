/* The Gram matrix of a table's block, in three parts. Below, a row's *dense items* are its numbers,
 * then the constant 1, then the extra columns.
 *
 *   dense items by dense items   the dense kernel
 *   a category by dense items    their sums by level
 *   a category by another        a cross-tabulation of the weights
 *
 * A *bundle* is a run of categories that differ only in their values, as those of a spline basis
 * do. Their values are appended to the dense items, so that sums by level give their pairs too.
 *
 * Many categories of few levels have more pairs than that is worth: their block is written out. */
#include "design/formats.h"
#include "design/table_view.h"

enum { GRAM_BATCH = 4 }; /* Gram matrices of the numbers that are taken at once */

typedef struct {
    fr_block *block;
    const fr_gram *gram;
    int64_t numbers, width; /* counts of numbers and of dense items */
    int64_t stride;         /* from one row's dense items to the next, with room for any bundle */
    int64_t *column;        /* of each dense item in the sum */
    int64_t ld, size;       /* of a matrix in the sum */
} job;

/* The category after the bundle that holds c. One without values stands alone. */
static int64_t end_of_bundle(const fr_table *table, int64_t c) {
    const fr_category *first = table->categories + c, *next = first + 1;
    while (first->values && next < table->categories + table->category_count && next->values &&
           next->codes.items == first->codes.items && next->codes.bytes == first->codes.bytes &&
           next->level_of == first->level_of)
        next++;
    return next - table->categories;
}

static int64_t longest_bundle(const fr_table *table) {
    int64_t longest = 0;
    for (int64_t c = 0, end; c < table->category_count; c = end) {
        end = end_of_bundle(table, c);
        if (table->categories[c].values) longest = fr_max(longest, end - c);
    }
    return longest;
}

static const double *weights_of(const job *g, int64_t matrix) {
    const double *weights = g->gram->weights;
    return weights ? weights + matrix * g->block->ld : view_of(g->block)->ones;
}

static void add_constant_by_dense(const job *g, double *sum) {
    const int64_t ld = g->block->ld;
    for (int64_t m = 0; m < g->gram->count; m++, sum += g->size) {
        double *to = sum + g->column[0] * (g->ld + 1);
        to[0] += fr_linalg()->sum(weights_of(g, m), ld);
        for (int64_t e = 0; e < g->gram->extra_count; e++)
            to[1 + e] += fr_dot(weights_of(g, m), g->gram->extra + e * ld, g->block->rows);
    }
}

static void add_dense_by_dense(const job *g, double *sum, double *work) {
    const int64_t ld = fr_gram_ld(g->numbers, g->gram->extra_count);
    const int64_t size = fr_gram_size(g->numbers, g->gram->extra_count);
    fr_gram batch = *g->gram;
    for (int64_t left = g->gram->count; left; left -= batch.count) {
        /* A batch of one would take the roots of its weights, which may be negative. */
        batch.count = left == GRAM_BATCH + 1 ? 2 : fr_min(left, GRAM_BATCH);
        double *top = work, *part = take_zeros(&top, batch.count * size);
        FR_KERNELS(fr_dense).gram(&view_of(g->block)->block, &batch, part);
        for (int64_t m = 0; m < batch.count; m++, sum += g->size, part += size) {
            for (int64_t a = 0; a <= g->numbers; a++) {
                double *to = sum + g->column[a] * g->ld;
                for (int64_t b = a; b < g->width; b++) to[g->column[b]] += part[a * ld + b];
            }
        }
        if (batch.weights) batch.weights += batch.count * g->block->ld;
    }
}

/* The dense items row by row. */
static double *pack_dense_items(const job *g, const double *counted, double **work) {
    fr_block *block = g->block;
    const int64_t stride = g->stride, ld = block->ld;
    double *items = take(work, ld * stride);
    for (int64_t j = fr_padded(g->width) - FR_PAD; j < stride; j += FR_PAD) {
        for (int64_t i = 0; i < ld; i++) fr_zero(items + i * stride + j, FR_PAD);
    }
    if (g->numbers) FR_KERNELS(fr_dense).rows(&view_of(block)->block, counted, items, stride);
    for (int64_t e = -1; e < g->gram->extra_count; e++) {
        const double *from = e < 0 ? view_of(block)->ones : g->gram->extra + e * ld;
        for (int64_t i = 0; i < ld; i++) items[i * stride + g->numbers + 1 + e] = from[i];
    }
    return items;
}

/* Adds factor times `row`, of dense items, to their products with column j. The first `before` of
 * them lie left of j. */
FR_INLINE void add_by_dense(const job *g, int64_t j, int64_t before, double factor,
                            const double *row, double *sum) {
    const int64_t ld = g->ld, width = g->width, *column = g->column;
    for (int64_t a = 0; a < before; a++) sum[column[a] * ld + j] += factor * row[a];
    for (int64_t a = before; a < width; a++) sum[j * ld + column[a]] += factor * row[a];
}

static int64_t dense_items_before(const job *g, int64_t column) {
    int64_t count = 0;
    while (g->column[count] < column) count++;
    return count;
}

static void add_indicators(const job *g, int64_t c, const double *weights, const double *items,
                           double *sum, double *work) {
    const int64_t first = view_of(g->block)->table->categories[c].first;
    const int64_t before = dense_items_before(g, first);
    const level_sums s = sum_rows_by_level(g->block, c, weights, items, g->width, g->stride, work);
    for (int64_t e = 0; e < s.count; e++) {
        const int64_t j = first + s.level[e];
        const double one = scaled_one(g->block->standardisation, j), factor = s.amount[e] * one;
        const double *row = s.values + e * g->stride;
        add_by_dense(g, j, before, factor, row, sum);
        sum[j * g->ld + j] += factor * one * row[g->numbers];
    }
}

/* Categories [begin, end), by the dense items and by each other. `entries` is `scaled_entries`. */
static void add_bundle(const job *g, int64_t begin, int64_t end, const double *entries,
                       double *items, double *sums, double *work) {
    const fr_block *block = g->block;
    const fr_category *categories = view_of(block)->table->categories;
    /* In falling order, so that each category needs only those up to its own. */
    const int64_t last = g->width + end - 1;
    for (int64_t c = begin; c < end; c++) {
        for (int64_t i = 0; i < block->ld; i++)
            items[i * g->stride + last - c] = entries[c * block->ld + i];
    }
    double *weights = take(&work, block->ld);
    for (int64_t m = 0; m < g->gram->count; m++) {
        double *sum = sums + m * g->size;
        for (int64_t c = begin; c < end; c++) {
            multiply(block, weights_of(g, m), entries + c * block->ld, weights);
            const level_sums s =
                sum_rows_by_level(block, c, weights, items, last - c + 1, g->stride, work);
            const int64_t before = dense_items_before(g, categories[c].first);
            for (int64_t e = 0; e < s.count; e++) {
                const int64_t j = categories[c].first + s.level[e];
                const double *row = s.values + e * g->stride;
                add_by_dense(g, j, before, s.amount[e], row, sum);
                for (int64_t b = c; b < end; b++)
                    sum[j * g->ld + categories[b].first + s.level[e]] +=
                        s.amount[e] * row[last - b];
            }
        }
    }
}

/* [category][row]: s in the column of the row's level. */
static double *scaled_entries(const fr_block *block, const double *counted, double **work) {
    const int64_t count = view_of(block)->table->category_count;
    double *s = take(work, count * block->ld);
    for (int64_t c = 0; c < count; c++)
        standardise_entries(true, block, c, counted, s + c * block->ld);
    return s;
}

/* The pairs that are not within a bundle. Taking all of a row's pairs together keeps additions to
 * the same cell apart. */
static void add_category_pairs(const job *g, const double *weights, const double *s, double *sum,
                               double *work) {
    const fr_table *table = view_of(g->block)->table;
    const fr_category *categories = table->categories;
    const int32_t *level = view_of(g->block)->level;
    const int64_t count = table->category_count, ld = g->block->ld;
    int64_t *end = (int64_t *)take(&work, count);
    for (int64_t a = 0; a < count; a++)
        end[a] = a && a < end[a - 1] ? end[a - 1] : end_of_bundle(table, a);
    for (int64_t i = 0; i < g->block->rows; i++) {
        for (int64_t a = 0; end[a] < count; a++) {
            const double factor = weights[i] * s[a * ld + i];
            double *to = sum + (categories[a].first + level[a * ld + i]) * g->ld;
            for (int64_t b = end[a]; b < count; b++)
                to[categories[b].first + level[b * ld + i]] += factor * s[b * ld + i];
        }
    }
}

/* The spare row lets the dense kernels read the others in place. */
static fr_design written_design(const fr_design *x, const double *values, int64_t rows) {
    return fr_dense_design(values, false, rows + 1, x->columns, fr_padded(x->columns), 1);
}

static int64_t written_scratch(const fr_design *x, int64_t rows, int64_t outputs) {
    const fr_design written = written_design(x, NULL, rows);
    const fr_plan plan = FR_KERNELS(fr_dense).plan(&written, FR_USE_GRAM, outputs, false);
    return fr_padded(plan.scratch) * fr_ceil_div(rows, plan.rows);
}

static void add_written_out(fr_block *block, const fr_gram *gram, double *sum) {
    const int64_t width = fr_padded(block->x->columns), ld = block->ld;
    double *work = work_of(block);
    take(&work, ld * fr_padded(view_of(block)->numbers.columns)); /* which `rows` works in */
    double *values = take(&work, ld * width);
    const fr_standardisation standardisation = {.shift = take_zeros(&work, width),
                                                .scale = take(&work, width)};
    for (int64_t j = 0; j < width; j++) standardisation.scale[j] = 1;
    block->x->ops->rows(block, counted_rows(block, &work), values, width);

    const fr_design written = written_design(block->x, values, ld);
    fr_block inner = *block;
    inner.x = &written, inner.standardisation = &standardisation;
    inner.start = 0, inner.rows = ld, inner.next = written.rows;
    const int64_t outputs = fr_max(gram->extra_count, gram->count > 1 ? 2 : 1);
    inner.scratch = take(&work, written_scratch(block->x, block->plan->rows, outputs));
    FR_KERNELS(fr_dense).open(&inner);
    FR_KERNELS(fr_dense).gram(&inner, gram, sum);
}

int64_t FR_KERNELS(fr_table_gram_room)(const fr_design *x, int64_t rows, int64_t outputs) {
    const int64_t numbers = ((const fr_table *)x->values)->numbers.columns;
    if (!fr_gram_by_level(x))
        return (rows + 2) * fr_padded(x->columns) + rows + written_scratch(x, rows, outputs);
    const int64_t bundle = fr_padded(longest_bundle(x->values));
    return rows * (fr_padded(numbers + 1 + outputs) + 2 * bundle + x->categories) +
           fr_padded(x->categories) +
           (outputs > 1 ? GRAM_BATCH : 1) * fr_gram_size(numbers, outputs);
}

void FR_KERNELS(fr_table_gram)(fr_block *block, const fr_gram *gram, double *sum) {
    if (!fr_gram_by_level(block->x)) {
        add_written_out(block, gram, sum);
        return;
    }
    const fr_table *table = view_of(block)->table;
    const int64_t columns = block->x->columns, numbers = table->numbers.columns;
    const int64_t width = numbers + 1 + gram->extra_count, bundle = longest_bundle(table);
    double *work = work_of(block);
    const job g = {.block = block,
                   .gram = gram,
                   .numbers = numbers,
                   .width = width,
                   .stride = fr_padded(width + bundle),
                   .column = (int64_t *)take(&work, width),
                   .ld = fr_gram_ld(columns, gram->extra_count),
                   .size = fr_gram_size(columns, gram->extra_count)};
    for (int64_t a = 0; a < width; a++)
        g.column[a] = a < numbers ? table->number_columns[a] : columns + a - numbers;
    if (numbers)
        add_dense_by_dense(&g, sum, work);
    else
        add_constant_by_dense(&g, sum);

    const double *counted = counted_rows(block, &work);
    double *items = pack_dense_items(&g, counted, &work);
    const int64_t count = table->category_count;
    const double *entries = count > 1 || bundle ? scaled_entries(block, counted, &work) : NULL;
    for (int64_t c = 0, end; c < count; c = end) {
        end = end_of_bundle(table, c);
        if (has_values(block, c)) {
            add_bundle(&g, c, end, entries, items, sum, work);
            continue;
        }
        for (int64_t m = 0; m < gram->count; m++)
            add_indicators(&g, c, weights_of(&g, m), items, sum + m * g.size, work);
    }
    for (int64_t m = 0; count > 1 && m < gram->count; m++)
        add_category_pairs(&g, weights_of(&g, m), entries, sum + m * g.size, work);
}
