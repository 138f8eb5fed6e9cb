/* The parts of polynomial regression. The run owns all that they allocate. */
#ifndef FR_EXPANSION_H
#define FR_EXPANSION_H

#include "design/formats.h"
#include "linalg/double_double.h"
#include "polynomial/polynomial.h"

/* A term is the product of two others: `pure`, the polynomial of degree `power` in its last
 * `column`, and `rest`, which has only earlier columns. */
typedef struct {
    int64_t column, power, rest, pure;
    int64_t raised; /* term `raised` + j is this one with a degree more in column j >= `column` */
} fr_monomial;

/* X in a basis. `design` has a column for each term but the constant. */
typedef struct {
    const fr_design *x;
    fr_basis basis;
    fr_monomial *terms;
    fr_design design;
    fr_design_ops ops;
} fr_expansion;

/* `e` may not move afterwards. */
fr_status fr_expand(fr_run *run, const fr_design *x, const fr_basis *basis, fr_expansion *e);

/* Fills the basis. Where a column has too few distinct values for a polynomial, that polynomial
 * is made zero unless there is a penalty, `alpha`. Sets each column's rounding, relative to its
 * spread. */
fr_status fr_choose_basis(fr_run *run, const fr_data *data, double alpha, const fr_basis *basis,
                          double *rounding);

/* Writes terms as sums of raw monomials. */
typedef struct {
    const fr_expansion *e;
    fr_dd *powers;      /* [column][k][i]: the coefficient of x^i in p_k */
    int64_t *monomials; /* with their coefficients, for the latest term */
    fr_dd *values;
} fr_converter;

fr_status fr_make_converter(fr_run *run, const fr_expansion *e, fr_converter *c);

/* Lists the monomials of a term, none of them later than it, and counts them. */
int64_t fr_convert_term(const fr_converter *c, int64_t term);

/* The fit with a penalty. `data` holds the expanded design; `coef` is [target][terms]. */
fr_status fr_penalised_polynomial(fr_run *run, const fr_data *data, const fr_converter *c,
                                  const fr_penalty *penalty, fr_exact coef);

/* Counts are padded. */
typedef struct {
    fr_fill *fill;
    /* Replaces `before`, which is p_(k-1) at the scaled values x, with p_(k+1). */
    void (*step)(fr_recurrence r, const double *x, int64_t count, fr_exact now, fr_exact before);
    /* These add to the dense design's exact products what rounding the terms left out. */
    void (*exact_linear_predictor)(fr_block *block, fr_exact coef, fr_exact z);
    void (*exact_transposed)(fr_block *block, fr_exact v, fr_exact sum);
    /* (top, bottom) = (top + ratio bottom, bottom - ratio top) / sqrt(1 + ratio^2) */
    void (*rotate)(fr_dd ratio, fr_exact top, fr_exact bottom, int64_t count);
} fr_expansion_kernels;

FR_DECLARE_KERNELS(fr_expansion_kernels, fr_expander)

enum { MOST_VECTORS = 4 }; /* of rows, evaluated at once */

/* The doubles that the exact products take from the end of a block's scratch. */
static inline int64_t fr_expansion_scratch(const fr_expansion *e) {
    return MOST_VECTORS * 2 * FR_PAD * e->basis.terms;
}

static inline double fr_entry(const fr_design *x, int64_t row, int64_t column) {
    return fr_value_at(x->values, row * x->row_stride + fr_column_start(x, column), x->float32);
}

static inline fr_dd fr_dd_product(fr_dd a, fr_dd b) {
    return fr_dd_add_product((fr_dd){a.low * b.high, 0}, a.high, b);
}

#endif
