/* X'V, for vectors V that are held in memory. A pass would share out the rows and keep a copy of
 * the result for each share; where X is a dense array and wide, this shares out the columns. */
#ifndef FR_DESIGN_TRANSPOSED_H
#define FR_DESIGN_TRANSPOSED_H

#include "design/pass.h"

/* out[k out_ld + j] = sum over i of d[i][j] v[k ld + i], for k < count; see design.h for d. `ld`
 * is padded, and the padding of v is zero. The caller owns the arrays. */
typedef struct {
    const fr_design *x;
    const fr_standardisation *standardisation;
    int64_t count, ld, out_ld;
    const double *v;
    double *out;
} fr_transposed;

/* The rows must be in this process. */
fr_status fr_multiply_transposed(fr_run *run, const fr_transposed *product);

/* Vectors that the kernels take together. Memory limits them, so so many cost little more than one.
 */
enum { FR_TRANSPOSED_GROUP = 8 };
enum { FR_TRANSPOSED_STRIP = 512 }; /* columns of a row-major array whose sums fit the L1 cache */

typedef struct {
    /* The product's columns first..end-1, at most a strip, for a dense array whose columns or rows
     * are contiguous. With contiguous columns, it must have no row index. */
    void (*strip)(const fr_transposed *product, int64_t first, int64_t end);
} fr_transposed_kernels;

FR_DECLARE_KERNELS(fr_transposed_kernels, fr_dense_transposer)

#endif
