/* CSR without the columns that it never stores, and bringing results back to the full width. */
#ifndef FR_NARROW_H
#define FR_NARROW_H

#include "design/design.h"
#include "runtime/run.h"

/* The run owns the arrays, and `design.indices`. The rest of the design is shared. */
typedef struct {
    fr_design design;
    int64_t entries;
    int64_t *columns; /* in rising order, and always with column 0 */
} fr_narrowed;

/* For all the rows of a valid CSR design. */
fr_status fr_narrow(fr_run *run, const fr_design *x, fr_narrowed *narrowed);

/* whole *= keep, and then whole[:, places] = part. The caller owns the arrays, all in C order. */
typedef struct {
    int64_t rows, width, count;
    double *whole, keep;
    double *heir; /* optional, rows x (width - 1): gains what `keep` takes from whole[:, 1:] */
    const double *part;
    const int64_t *places; /* NULL for all */
} fr_patch;

/* Cannot fail or be interrupted. */
void fr_apply_patch(int threads, const fr_patch *patch);

typedef struct {
    /* Given a bit for each column in use, lists them and renumbers the indices of x. `before` is
     * scratch, one per word. Returns how many there are. */
    int64_t (*renumber)(const fr_design *x, const uint64_t *used, int64_t *before,
                        fr_narrowed *narrowed);
    /* heir += (1 - keep) values, unless it is NULL, and values *= keep. */
    void (*fade)(double *values, double *heir, int64_t count, double keep);
} fr_narrow_kernels;

FR_DECLARE_KERNELS(fr_narrow_kernels, fr_narrower)

#endif
