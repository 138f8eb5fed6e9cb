/* The list of terms, their design, and their raw monomials. */
#include "polynomial/expansion.h"

static fr_plan plan(const fr_design *x, fr_use use, int64_t outputs, bool sampled) {
    const fr_expansion *e = x->values;
    fr_plan dense = e->x->ops->plan(x, use, outputs, sampled);
    dense.scratch += fr_expansion_scratch(e);
    return dense;
}

fr_status fr_expand(fr_run *run, const fr_design *x, const fr_basis *basis, fr_expansion *e) {
    fr_monomial *terms = fr_alloc(run, basis->terms, sizeof *terms);
    FR_TRY(run->status);
    for (int64_t lower = 0, count = 1; count < basis->terms; lower++) {
        fr_monomial *from = &terms[lower];
        from->raised = count - from->column;
        for (int64_t j = from->column; j < x->columns; j++, count++) {
            bool same = j == from->column;
            terms[count] = (fr_monomial){.column = j,
                                         .power = same ? from->power + 1 : 1,
                                         .rest = same ? from->rest : lower,
                                         .pure = terms[same ? from->pure : 0].raised + j};
        }
    }
    const fr_expansion_kernels *kernels = fr_expander();
    *e = (fr_expansion){x, *basis, terms,
                        fr_computed_design(kernels->fill, e, x->rows, basis->terms - 1), *x->ops};
    e->ops.plan = plan;
    e->ops.exact_linear_predictor = kernels->exact_linear_predictor;
    e->ops.exact_transposed = kernels->exact_transposed;
    e->design.ops = &e->ops;
    return FR_OK;
}

static fr_dd *powers_of(const fr_converter *c, int64_t column, int64_t k) {
    int64_t size = c->e->basis.degree + 1;
    return c->powers + (column * size + k) * size;
}

fr_status fr_make_converter(fr_run *run, const fr_expansion *e, fr_converter *c) {
    const int64_t degree = e->basis.degree, columns = e->x->columns;
    c->e = e;
    c->powers = fr_alloc(run, columns * (degree + 1) * (degree + 1), sizeof(fr_dd));
    c->monomials = fr_alloc(run, e->basis.terms, sizeof(int64_t));
    c->values = fr_alloc(run, e->basis.terms, sizeof(fr_dd));
    FR_TRY(run->status);
    for (int64_t j = 0; j < columns; j++) {
        powers_of(c, j, 0)[0].high = 1;
        for (int64_t k = 0; k < degree; k++) {
            fr_recurrence r = e->basis.steps[j * degree + k];
            const fr_dd *now = powers_of(c, j, k), zero = {0, 0};
            for (int64_t i = 0; i <= k + 1; i++) {
                fr_dd sum = fr_dd_add_product(zero, -r.centre, now[i]);
                if (i) sum = fr_dd_add_product(sum, e->basis.scales[j], now[i - 1]);
                if (k) sum = fr_dd_add_product(sum, -r.beta, powers_of(c, j, k - 1)[i]);
                powers_of(c, j, k + 1)[i] = fr_dd_add_product(zero, r.normaliser, sum);
            }
        }
    }
    return FR_OK;
}

int64_t fr_convert_term(const fr_converter *c, int64_t term) {
    if (!term) {
        c->monomials[0] = 0, c->values[0] = (fr_dd){1, 0};
        return 1;
    }
    const fr_monomial *terms = c->e->terms, t = terms[term];
    const fr_dd *powers = powers_of(c, t.column, t.power);
    int64_t count = fr_convert_term(c, t.rest);
    for (int64_t at = 0; at < count; at++) {
        for (int64_t i = 1, monomial = c->monomials[at]; i <= t.power; i++) {
            c->monomials[i * count + at] = monomial = terms[monomial].raised + t.column;
            c->values[i * count + at] = fr_dd_product(c->values[at], powers[i]);
        }
        c->values[at] = fr_dd_product(c->values[at], powers[0]);
    }
    return count * (t.power + 1);
}
