/* A ridge penalty on M b, where the triangular M takes the basis' coefficients b to raw ones.
 *
 * For a high degree or a column far from zero, M spans dozens of orders of magnitude. The normal
 * equations serve while they are well conditioned. Otherwise the data are reduced by QR, and the
 * rows of M are rotated into the factor in double-double. */
#include "lstsq/ls_system.h"
#include "polynomial/expansion.h"

/* The normal equations lose about this factor of precision, which leaves eleven digits. */
static const double WORST_CONDITION = 1e5;

typedef struct {
    ls_system s;
    fr_exact penalty; /* sqrt(alpha) M, laid out as the factor; its first row is unused */
    double *scratch;
    int64_t *nonzeros;
} problem;

static fr_exact from(fr_exact a, int64_t at) { return (fr_exact){a.high + at, a.low + at}; }
static fr_dd item(fr_exact a, int64_t at) { return (fr_dd){a.high[at], a.low[at]}; }
static void set_item(fr_exact a, int64_t at, fr_dd v) { a.high[at] = v.high, a.low[at] = v.low; }

static fr_dd quotient(fr_dd a, fr_dd b) {
    double first = a.high / b.high;
    return fr_two_sum(first, fr_dd_add_product(a, -first, b).high / b.high);
}

/* Adds alpha M'M. It goes over the nonzeros, as M is sparse where there are many columns. */
static fr_status add_penalty_to_gram(const problem *p) {
    const fr_factor *f = &p->s.factor;
    for (int64_t row = 1; row < f->size; row++) {
        FR_TRY(fr_poll(p->s.run));
        const double *m = p->penalty.high + row * f->ld;
        int64_t count = 0;
        for (int64_t a = row; a < f->size; a++) p->nonzeros[count] = a, count += m[a] != 0;
        for (const int64_t *a = p->nonzeros, *end = a + count; a < end; a++) {
            for (const int64_t *b = a; b < end; b++) f->r[*a * f->ld + *b] += m[*a] * m[*b];
        }
    }
    return FR_OK;
}

static fr_status try_normal_equations(problem *p, fr_exact coef, bool *solved) {
    ls_system *s = &p->s;
    fr_factor *f = &s->factor;
    FR_TRY(ls_normal_equations(s, false));
    FR_TRY(add_penalty_to_gram(p));
    *solved = false;
    for (int64_t a = 0; a < s->width; a++) {
        if (!isfinite(f->r[a * f->ld + a])) return FR_OK;
    }
    ls_take_right_sides(s, coef.high);
    fr_equilibrate(f);
    FR_TRY(fr_cholesky(s->run, f, 1 / WORST_CONDITION));
    *solved = f->rank == f->size && fr_inverse_norm(f, 0, p->scratch) < WORST_CONDITION;
    for (int64_t k = 0; *solved && k < s->targets; k++)
        fr_factor_solve(f, coef.high + k * s->width);
    return FR_OK;
}

/* Leaves the data's R and Q'y in the factor, less the rows that are only rounding, and each
 * term's rounding in p->scratch. */
static fr_status reduce_data(problem *p) {
    ls_system *s = &p->s;
    fr_factor *f = &s->factor;
    FR_TRY(ls_triangularise(s));
    fr_equilibrate_columns(f);
    const double rounding = ls_qr_rounding(s);
    for (int64_t a = 0; a < s->width; a++) p->scratch[a] = rounding;
    FR_TRY(fr_reveal_rank(s->run, f, s->targets, p->scratch));
    for (int64_t a = 0; a < s->width; a++) {
        double *row = f->r + a * f->ld, length = 0;
        if (fr_dropped(f, a)) fr_zero(row, f->ld);
        fr_zero(row, a);
        for (int64_t b = a; b < s->width; b++) row[b] = row[b] == 0 ? 0 : row[b] / f->unit[b];
        for (int64_t b = 0; b <= a; b++) length = hypot(length, f->r[b * f->ld + a]);
        p->scratch[a] = rounding * length;
    }
    return FR_OK;
}

static void swap_rows(fr_exact a, fr_exact b, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        fr_dd kept = item(a, i);
        set_item(a, i, item(b, i)), set_item(b, i, kept);
    }
}

/* Rotates a row that is zero before column `start` into the factor r, and leaves it zero. */
static void rotate_in(const ls_system *s, fr_exact r, fr_exact row, int64_t start) {
    const int64_t end = fr_padded(s->width + s->targets);
    for (int64_t a = start; a < s->width; a++) {
        int64_t first = a / FR_PAD * FR_PAD, at = a - first;
        fr_exact top = from(r, a * s->factor.ld + first), bottom = from(row, first);
        if (bottom.high[at] == 0) continue;
        if (fabs(bottom.high[at]) > fabs(top.high[at])) swap_rows(top, bottom, end - first);
        fr_expander()->rotate(quotient(item(bottom, at), item(top, at)), top, bottom, end - first);
        set_item(bottom, at, (fr_dd){0, 0});
    }
    fr_zero(row.high, end), fr_zero(row.low, end);
}

static fr_status solve_by_rotations(problem *p, fr_exact coef) {
    const ls_system *s = &p->s;
    const int64_t width = s->width, ld = s->factor.ld;
    fr_exact r = {s->factor.r, fr_doubles(s->run, width * ld)};
    FR_TRY(reduce_data(p));
    for (int64_t a = width - 1; a > 0; a--) {
        FR_TRY(fr_poll(s->run));
        fr_exact row = from(p->penalty, a * ld);
        rotate_in(s, r, row, a);
        if (s->factor.rank == width) continue;
        /* Collinear terms cancel only to their rounding, so huge coefficients on them would spoil
         * the fitted values. A further penalty of the size of that rounding prevents this. */
        row.high[a] = p->scratch[a];
        rotate_in(s, r, row, a);
    }
    for (int64_t k = 0; k < s->targets; k++) {
        fr_exact own = from(coef, k * width);
        for (int64_t a = width; a--;) {
            fr_dd sum = item(r, a * ld + width + k), pivot = item(r, a * ld + a);
            for (int64_t b = a + 1; b < width; b++) {
                fr_dd part = fr_dd_product(item(r, a * ld + b), item(own, b));
                sum = fr_dd_add(sum, (fr_dd){-part.high, -part.low});
            }
            set_item(own, a, pivot.high == 0 ? (fr_dd){0, 0} : quotient(sum, pivot));
        }
    }
    return FR_OK;
}

fr_status fr_penalised_polynomial(fr_run *run, const fr_data *data, const fr_converter *c,
                                  const fr_penalty *penalty, fr_exact coef) {
    const int64_t width = c->e->basis.terms, targets = data->targets;
    problem p = {.s = ls_system_of(run, data, true, 0)};
    ls_system *s = &p.s;
    FR_TRY(fr_require_memory(run, 40 * (double)width * (double)(width + targets)));
    FR_TRY(ls_allocate(s));
    const int64_t ld = s->factor.ld;
    p.penalty = (fr_exact){fr_doubles(run, width * ld), fr_doubles(run, width * ld)};
    p.scratch = fr_doubles(run, width);
    p.nonzeros = fr_alloc_unset(run, width, sizeof *p.nonzeros);
    FR_TRY(fr_no_standardisation(run, width - 1, &s->standardisation));

    fr_columns y_columns;
    FR_TRY(fr_measure_targets(run, data, true, &y_columns));
    s->y_standardisation = y_columns.standardisation;

    for (int64_t a = 1; a < width; a++) {
        for (int64_t i = fr_convert_term(c, a); i--;) {
            const int64_t monomial = c->monomials[i];
            const double alpha = monomial ? fr_term_of(penalty, monomial - 1).l2 : 0;
            const double root = sqrt(alpha) * sqrt(data->weight_unit);
            set_item(p.penalty, monomial * ld + a,
                     fr_dd_add_product((fr_dd){0, 0}, root, c->values[i]));
        }
    }
    bool solved;
    FR_TRY(try_normal_equations(&p, coef, &solved));
    if (!solved) FR_TRY(solve_by_rotations(&p, coef));

    for (int64_t k = 0; k < targets; k++) {
        fr_exact own = from(coef, k * width);
        fr_scale(1 / s->y_standardisation.scale[k], own.high, own.high, width);
        fr_scale(1 / s->y_standardisation.scale[k], own.low, own.low, width);
        set_item(own, 0, fr_dd_add(item(own, 0), (fr_dd){s->y_standardisation.shift[k], 0}));
    }
    return FR_OK;
}
