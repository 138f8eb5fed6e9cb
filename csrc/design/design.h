/* X as blocks of rows. A storage format implements fr_design_ops; solvers call nothing else.
 *
 * Below, d[i][j] = x[i][j] - shift[j] and s[i][j] = d[i][j] scale[j], with i a row of the block.
 * A value per row and output is held as [output][block->ld]; the rows past block->rows are padding
 * with zero weight. A value per column and output is held as [column][fr_output_stride(outputs)],
 * and padded at the end. A design owns none of the memory that it points to. */
#ifndef FR_DESIGN_H
#define FR_DESIGN_H

#include "runtime/run.h"

typedef struct fr_design fr_design;
typedef struct fr_design_ops fr_design_ops;

/* Writes `rows` rows from `start` on to `out`, `ld` doubles apart. Runs on worker threads. */
typedef void fr_fill(const void *source, int64_t start, int64_t rows, double *out, int64_t ld);

typedef enum {
    FR_NOT_INTEGER,
    FR_INT8,
    FR_INT16,
    FR_INT32,
    FR_INT64,
    FR_UINT8,
    FR_UINT16,
    FR_UINT32,
    FR_UINT64,
} fr_integer;

struct fr_design {
    const fr_design_ops *ops;
    int64_t rows, columns;
    double row_entries, row_pairs; /* means of a row's stored entries, and of their square */
    const void *values;            /* for a computed design, the source that `fill` reads */
    bool float32;                  /* the values are float, not double */
    /* Optional, but not for CSC: row i is stored as row index[i]. Use fr_stored_row. */
    const int64_t *index;
    int64_t stored_rows;
    /* dense */
    int64_t row_stride, column_stride;
    const int64_t *column_starts; /* optional, in place of column_stride; use fr_column_start */
    fr_fill *fill;
    const double *rounding; /* optional: each column's inherited error, relative to its spread */
    bool thorough;          /* least squares refines its coefficients beyond double precision */
    /* compressed */
    const void *starts, *indices;
    bool long_indices, by_column;
    /* table: `values` is its fr_table */
    int64_t categories;
    /* Optional: the rows lie elsewhere, and `values` holds only a few that stand in for them. */
    const struct fr_remote *remote;
    /* Without `ops` a design is raw: only prediction and rescaling read it. It may hold integers.
     * If sparse, it is unchecked CSR, or with `coordinates` COO, whose `starts` are then the row of
     * each entry. Its arrays have `room` for so many entries. */
    fr_integer integer;
    bool coordinates;
    int64_t room;
};

/* Strides count items, and may be zero or negative. */
fr_design fr_dense_design(const void *values, bool float32, int64_t rows, int64_t columns,
                          int64_t row_stride, int64_t column_stride);

/* A dense design of `count` columns that are each contiguous and may lie anywhere. It fills and
 * keeps `starts`, which has room for count + 1. */
fr_design fr_columns_design(const void *const *columns, bool float32, int64_t rows, int64_t count,
                            int64_t *starts);

/* In a stored dense design, the items from `values` to the first row of column j. */
static inline int64_t fr_column_start(const fr_design *x, int64_t j) {
    return x->column_starts ? x->column_starts[j] : j * x->column_stride;
}

/* A dense design whose blocks are computed when they are needed. */
fr_design fr_computed_design(fr_fill *fill, const void *source, int64_t rows, int64_t columns);

/* The rows of a stored design that `index` lists, in that order, without a copy. */
fr_design fr_take_rows(const fr_design *x, const int64_t *index, int64_t count);

static inline int64_t fr_stored_row(const fr_design *x, int64_t i) {
    return x->index ? x->index[i] : i;
}

typedef enum {
    FR_SPARSE_VALID,
    FR_SPARSE_BAD_STARTS,
    FR_SPARSE_BAD_INDEX,
    FR_SPARSE_NOT_CANONICAL, /* an entry is stored twice, or a CSC column is out of order */
} fr_sparse_check;

/* Completes a CSR or CSC design whose shape, values and compressed fields are set, and checks it
 * against the `stored` length of its arrays. `line` is set to the row or column at fault.
 * `marks` is scratch, one per column. */
fr_sparse_check fr_sparse_design(fr_design *x, int64_t stored, int64_t *marks, int64_t *line);

/* The coordinates in which X is read. A sparse design may shift only columns that are stored in
 * every row of positive weight. Both arrays are padded. */
typedef struct {
    double *shift, *scale;
    bool shifted; /* false if every shift is zero */
} fr_standardisation;

static inline int64_t fr_output_stride(int64_t outputs) {
    return outputs == 1 ? 1 : fr_padded(outputs);
}

/* What a pass does with its blocks, which decides their size and scratch. */
typedef enum { FR_USE_PRODUCTS, FR_USE_GRAM, FR_USE_ROWS } fr_use;

typedef struct {
    int64_t rows;    /* in a block; a multiple of FR_PAD, and at most FR_QR_ROWS for FR_USE_ROWS */
    int64_t scratch; /* doubles */
    int64_t unset;   /* how many of those, at the end, need not start at zero */
} fr_plan;

typedef struct {
    const fr_design *x;
    const struct fr_data *data; /* the pass's, of which x is the design */
    const fr_standardisation *standardisation;
    int64_t start, rows, ld;
    int64_t next; /* where the next block probably starts */
    const double *weight;
    bool weighted; /* false if all `ld` weights are 1 */
    const fr_plan *plan;
    double *scratch; /* the design's; zero at first and kept from block to block */
    double *arrays;  /* the pass's */
    fr_run *team;    /* unless NULL, blocks come one at a time, and `gram` shares out each */
} fr_block;

/* Sums over rows for each column, each array padded. With w the block's weights: */
typedef struct {
    double *sum, *squares; /* of w s and w s^2 */
    double *above, *below; /* the largest d and -d where w > 0, or zero */
    double *stored;        /* the count of stored entries where w > 0; sparse only */
    double *missing;       /* unless NULL, the weight of NaN entries, which the rest then skip */
    int64_t stride;        /* from column to column; 1 unless the design is CSR or CSC */
} fr_moments;

/* `count` sums of weights[c][i] a a', where a = (s[i][...], 1, extra[...][i]). Each is a matrix of
 * fr_gram_size doubles, in rows of fr_gram_ld, of which the upper triangle of the first
 * columns + 1 rows is meaningful. */
typedef struct {
    int64_t count, extra_count;
    const double *weights; /* NULL for ones; not negative if count is 1 */
    const double *extra;
    bool in_float32; /* products may be taken in float */
} fr_gram;

static inline int64_t fr_gram_ld(int64_t columns, int64_t extra) {
    return fr_round_up(columns + 1 + extra, 2 * FR_PAD) + FR_PAD;
}
static inline int64_t fr_gram_size(int64_t columns, int64_t extra) {
    return (columns + 1 + FR_PAD) * fr_gram_ld(columns, extra);
}

/* Double-double values, as two arrays. */
typedef struct {
    double *high, *low;
} fr_exact;

struct fr_design_ops {
    bool sparse;
    /* What solvers may rely on, so that they need not know the format. */
    bool shifts_any_column; /* so fr_guess_standardisation centres them all */
    bool gram_in_float32;   /* `gram` heeds fr_gram.in_float32, and is faster for it */
    bool few_rows_tell;     /* a thin sample of the rows shows how the columns are related */

    /* `outputs` is the most that any operation will get, extra columns and Gram counts included. */
    fr_plan (*plan)(const fr_design *x, fr_use use, int64_t outputs, bool sampled);
    /* Called once on each block, before the rest. */
    void (*open)(fr_block *block);

    /* z[k][i] = intercept[k] + sum over j of d[i][j] coef[j][k] */
    void (*linear_predictor)(fr_block *block, const double *coef, const double *intercept,
                             int64_t outputs, double *z);
    /* sum[j][k] += sum over i of d[i][j] v[k][i] */
    void (*transposed)(fr_block *block, const double *v, int64_t outputs, double *sum);
    /* sum[j][k] += sum over i of s[i][j]^2 v[k][i] */
    void (*squares)(fr_block *block, const double *v, int64_t outputs, double *sum);
    void (*moments)(fr_block *block, const fr_moments *moments);
    /* z[i] += sum over j of x[i][j] coef[j], and sum[j] += sum over i of x[i][j] v[i] */
    void (*exact_linear_predictor)(fr_block *block, fr_exact coef, fr_exact z);
    void (*exact_transposed)(fr_block *block, fr_exact v, fr_exact sum);

    /* FR_USE_GRAM only. */
    void (*gram)(fr_block *block, const fr_gram *gram, double *sum);
    /* FR_USE_ROWS only: out[i ld + j] = s[i][j] factor[i], with zeros up to the padded width. */
    void (*rows)(fr_block *block, const double *factor, double *out, int64_t ld);

    /* Dense only: out[j] = x[row][j]. */
    void (*row)(const fr_design *x, int64_t row, double *out);
};

/* Solvers choose their methods by the flags of `ops`, by these three and by the costs below. */

/* Whether the design is a dense array in this process, which may be read across its rows. */
static inline bool fr_is_dense_array(const fr_design *x) {
    return !x->ops->sparse && !x->fill && !x->remote;
}

/* Whether a pass over a sample of the blocks costs only its share of a whole one. */
static inline bool fr_can_skip_rows(const fr_design *x) { return !x->by_column; }

/* Whether fr_take_rows may be used on it. */
static inline bool fr_can_take_rows(const fr_design *x) {
    return !x->by_column && !x->fill && !x->remote;
}

/* Cycles per row for `linear_predictor` and `transposed` together, and for one Gram matrix. */
static inline double fr_products_work(const fr_design *x, int64_t outputs) {
    double k = (double)outputs, categories = (double)x->categories;
    if (x->categories) return 4 + x->row_entries * (1 + k / 3) + categories * (4 + k / 2);
    return x->ops->sparse ? 20 + x->row_entries * (3 + k / 2) : 4 + x->row_entries * (1 + k / 3);
}
static inline double fr_dense_gram_work(double columns, bool in_float32) {
    return (columns + 10) * (columns + 10) / (in_float32 ? 28 : 14);
}
/* A table's, from sums by level or else from blocks that are written out. */
static inline double fr_table_gram_work(const fr_design *x, bool by_level) {
    double categories = (double)x->categories, numbers = x->row_entries - categories;
    if (!by_level) return fr_dense_gram_work((double)x->columns, false) + 3 * x->row_entries;
    return fr_dense_gram_work(numbers, false) + numbers +
           categories * (6 + numbers / 2 + 2 * categories);
}
static inline bool fr_gram_by_level(const fr_design *x) {
    return fr_table_gram_work(x, true) < fr_table_gram_work(x, false);
}
static inline double fr_gram_work(const fr_design *x, bool in_float32) {
    if (x->categories) return fr_table_gram_work(x, fr_gram_by_level(x));
    return x->ops->sparse ? 20 + 4 * x->row_entries + x->row_pairs
                          : fr_dense_gram_work(x->row_entries, in_float32);
}

#endif
