/* A run of shuffled rows, fetched and scaled ahead of the steps.
 *
 * The steps must follow one another, but fetching scattered rows takes longer than they do and
 * does not depend on them. So each thread fetches a batch and then waits its turn to learn it. */
#ifndef FR_SGD_BATCH_H
#define FR_SGD_BATCH_H

#include "sgd/sgd.h"

/* What a sparse entry needs of its column, in so few bytes that most columns stay in the cache. */
typedef struct {
    uint32_t scale; /* the upper half of a double, whose lower half has been made zero */
    float decay;
} fr_sgd_column;

/* The problem's columns as the kernels read them. The arrays are padded with zeros, and have
 * FR_PAD more for the intercept. */
typedef struct {
    const fr_sgd_problem *problem;
    double *shift, *scale, *decay, *l1; /* the last two are the penalties on w */
    fr_sgd_column *columns;             /* sparse, unless plain */
    bool shifted;                       /* some shift is not zero */
} fr_sgd_standardisation;

typedef struct {
    double z;
    uint32_t column;
    float decay;
} fr_sgd_entry;

typedef struct {
    const int64_t *rows;
    int64_t count;
    const double *weights; /* of all rows, or NULL */
    double steps;          /* taken before it */
    bool learn;            /* false only measures the loss */
    /* One per row, padded. `norm` is |z|^2. */
    double *y, *weight, *rate, *norm;
    double *z; /* dense: rows of fr_padded(columns), the first whole vectors of which are set */
    /* Sparse: row i is entries[offsets[i]] up to the next offset, and starts at sources[i] in X. */
    fr_sgd_entry *entries;
    int64_t *offsets, *sources;
} fr_sgd_batch;

/* A batch's entries are followed by this many more, of any value. */
enum { FR_ENTRIES_AHEAD = 32 };

/* Asks for what a later entry will need of an array with `stride` values to a column. */
FR_INLINE void fr_prefetch_column(const fr_sgd_entry *entry, const double *array, int64_t stride) {
    uintptr_t offset = entry[FR_ENTRIES_AHEAD].column * (uintptr_t)stride * sizeof *array;
    __builtin_prefetch((const void *)((uintptr_t)array + offset));
}

/* After t steps the rate is rate (1 + t / span)^-power. A visit starts from t = `steps`. */
typedef struct {
    double rate, span, power, steps;
} fr_sgd_rates;

typedef struct {
    void (*fill_standardisation)(fr_sgd_standardisation *standardisation); /* from its problem */
    /* Between a `row` of coefficients in the units of X, intercept first, and slopes w[j stride]
     * with an intercept for the standardised columns. The first adds `more` to the row and returns
     * the intercept. The second leaves zero where `pattern`, laid out like w, is zero. Either of
     * those may be NULL. */
    double (*standardise)(const fr_sgd_standardisation *standardisation, const double *row,
                          const double *more, double *w, int64_t stride);
    void (*unstandardise)(const fr_sgd_standardisation *standardisation, const double *w,
                          int64_t stride, double intercept, const double *pattern, double *row);
    void (*rates)(fr_sgd_batch *batch, const fr_sgd_rates *rates);
    /* Fills in y, weight, norm, and z or the entries. */
    void (*fetch)(const fr_sgd_standardisation *standardisation, const fr_sgd_batch *batch);
} fr_batch_kernels;

FR_DECLARE_KERNELS(fr_batch_kernels, fr_batches)

#endif
