#include "design/table.h"

fr_design fr_table_design(const fr_table *table) {
    const fr_design *numbers = &table->numbers;
    const double entries = (double)(numbers->columns + table->category_count);
    fr_design x = {.ops = fr_tabular(),
                   .rows = numbers->rows,
                   .stored_rows = numbers->rows,
                   .columns = numbers->columns,
                   .row_entries = entries,
                   .row_pairs = entries * entries,
                   .values = table,
                   .float32 = numbers->float32,
                   .categories = table->category_count};
    for (int64_t c = 0; c < table->category_count; c++) x.columns += table->categories[c].count;
    return x;
}

FR_INLINE int64_t count_codes(fr_codes codes, int64_t rows, const double *weights, int64_t limit,
                              int64_t *counts) {
    for (int64_t i = 0; i < rows; i++) {
        const int64_t code = fr_code_at(codes, i);
        if (code >= limit) return i;
        counts[code] += !weights || weights[i] > 0;
    }
    return -1;
}

int64_t fr_count_codes(fr_codes codes, int64_t rows, const double *weights, int64_t limit,
                       int64_t *counts) {
    switch (codes.bytes) {
    case 1: return count_codes((fr_codes){codes.items, 1}, rows, weights, limit, counts);
    case 2: return count_codes((fr_codes){codes.items, 2}, rows, weights, limit, counts);
    default: return count_codes((fr_codes){codes.items, 4}, rows, weights, limit, counts);
    }
}
