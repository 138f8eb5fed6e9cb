/* Evaluating terms, a vector of rows at a time. The recurrence runs in double-double, because it
 * is unstable at isolated values. */
#include "polynomial/expansion.h"
#include "simd/compensated.h"

typedef struct {
    vec high, low;
} vdd;

FR_INLINE vdd load(fr_exact a, int64_t i) { return (vdd){vload(a.high + i), vload(a.low + i)}; }

FR_INLINE void store(fr_exact to, int64_t i, vdd a) {
    vstore(to.high + i, a.high), vstore(to.low + i, a.low);
}

/* The high part of a product is the rounded product of the high parts. */
FR_INLINE vdd times(vec a, vdd b) {
    vec high = a * b.high;
    return (vdd){high, vfma(a, b.low, vproduct_error(a, b.high, high))};
}

FR_INLINE vdd product(vdd a, vdd b) {
    vdd result = times(a.high, b);
    return (vdd){result.high, vfma(a.low, b.high, result.low)};
}

FR_INLINE vdd add(vdd a, vdd b) {
    vec low = a.low + b.low;
    vcompensated_add(&a.high, &low, b.high);
    vec high = a.high + low;
    return (vdd){high, low - (high - a.high)};
}

FR_INLINE vdd next_polynomial(fr_recurrence r, vec x, vdd now, vdd before) {
    vdd offset = {x, vset(0)};
    vcompensated_add(&offset.high, &offset.low, vset(-r.centre));
    vec normaliser = vset(r.normaliser);
    return add(product(times(normaliser, offset), now),
               product(times(normaliser, (vdd){vset(-r.beta), vset(0)}), before));
}

static void step(fr_recurrence r, const double *x, int64_t count, fr_exact now, fr_exact before) {
    for (int64_t i = 0; i < count; i += LANES)
        store(before, i, next_polynomial(r, vload(x + i), load(now, i), load(before, i)));
}

/* Where the vector of each term is kept. */
typedef enum {
    IN_SQUARES, /* in LANES rows of the block, as squares that still have to be transposed */
    IN_ONE_ROW, /* its first lane only */
    IN_PAIRS,   /* one after another, each with its low part */
} layout;

FR_INLINE double *place(layout where, double *out, int64_t ld, int64_t term) {
    uint64_t j = (uint64_t)term - 1;
    if (where == IN_SQUARES) return out + j % LANES * (uint64_t)ld + j / LANES * LANES;
    return out + (where == IN_PAIRS ? 2 * LANES * j : j);
}

FR_INLINE vdd get(layout where, double *out, int64_t ld, int64_t term) {
    const double *at = place(where, out, ld, term);
    return (vdd){where == IN_ONE_ROW ? vset(*at) : vload(at),
                 where == IN_PAIRS ? vload(at + LANES) : vset(0)};
}

FR_INLINE void put(layout where, double *out, int64_t ld, int64_t term, vdd value) {
    double *at = place(where, out, ld, term);
    if (where == IN_ONE_ROW)
        *at = value.high[0];
    else
        vstore(at, value.high);
    if (where == IN_PAIRS) vstore(at + LANES, value.low);
}

/* For `vectors` runs of LANES rows, whose recurrences overlap in time. Rows from `end` on repeat
 * the one before. */
FR_INLINE void evaluate(const fr_expansion *e, int64_t start, int64_t end, int vectors,
                        layout where, double *out, int64_t ld) {
    const fr_design x = *e->x;
    const fr_monomial *terms = e->terms;
    const int64_t degree = e->basis.degree, count = e->basis.terms;
    for (int64_t j = 0; j < x.columns; j++) {
        vec values[MOST_VECTORS];
        vdd now[MOST_VECTORS], before[MOST_VECTORS];
        FR_UNROLL for (int v = 0; v < vectors; v++) {
            vec raw = vset(0);
            FR_UNROLL for (int k = 0; k < LANES; k++) {
                int64_t row = start + v * LANES + k;
                raw[k] = fr_entry(&x, where == IN_SQUARES ? row : fr_min(row, end - 1), j);
            }
            values[v] = raw * e->basis.scales[j];
            now[v] = (vdd){vset(1), vset(0)}, before[v] = (vdd){vset(0), vset(0)};
        }
        for (int64_t k = 0, term = 0; k < degree; k++) {
            fr_recurrence r = e->basis.steps[j * degree + k];
            term = terms[term].raised + j;
            FR_UNROLL for (int v = 0; v < vectors; v++) {
                vdd next = next_polynomial(r, values[v], now[v], before[v]);
                before[v] = now[v], now[v] = next;
                put(where, out + v * LANES * ld, ld, term, next);
            }
        }
    }
    for (int64_t a = 1 + x.columns; a < count; a++) {
        const int64_t rest = terms[a].rest, pure = terms[a].pure;
        if (!rest) continue;
        FR_UNROLL for (int v = 0; v < vectors; v++) {
            double *own = out + v * LANES * ld;
            put(where, own, ld, a, product(get(where, own, ld, rest), get(where, own, ld, pure)));
        }
    }
}

static void transpose_squares(double *out, int64_t ld, int64_t columns) {
    for (int64_t j = 0; j < columns; j += LANES) {
        vec square[LANES];
        FR_UNROLL for (int k = 0; k < LANES; k++) square[k] =
            j + k < columns ? vload(out + k * ld + j) : vset(0);
        vtranspose(square);
        FR_UNROLL for (int k = 0; k < LANES; k++) vstore(out + k * ld + j, square[k]);
    }
}

static void fill(const void *source, int64_t start, int64_t rows, double *out, int64_t ld) {
    const fr_expansion *e = source;
    for (int64_t i = 0; i < rows;) {
        int vectors = rows - i >= MOST_VECTORS * LANES ? MOST_VECTORS : rows - i >= LANES;
        if (vectors == MOST_VECTORS)
            evaluate(e, start + i, 0, MOST_VECTORS, IN_SQUARES, out + i * ld, ld);
        else if (vectors)
            evaluate(e, start + i, 0, 1, IN_SQUARES, out + i * ld, ld);
        else
            evaluate(e, start + i, start + i + 1, 1, IN_ONE_ROW, out + i * ld, ld), i++;
        for (; vectors; vectors--, i += LANES)
            transpose_squares(out + i * ld, ld, e->design.columns);
    }
}

/* Returns the first term's low part; the others follow 2 LANES apart. Call it for each vector of
 * the block in turn. */
static const double *low_parts(const fr_block *block, int64_t i) {
    const fr_expansion *e = block->x->values;
    double *pairs = block->scratch + block->plan->scratch - fr_expansion_scratch(e);
    const int64_t ld = 2 * e->basis.terms, within = i % (MOST_VECTORS * LANES);
    if (!within)
        evaluate(e, block->start + i, block->start + block->rows, MOST_VECTORS, IN_PAIRS, pairs,
                 ld);
    return pairs + within * ld + LANES;
}

static void exact_linear_predictor(fr_block *block, fr_exact coef, fr_exact z) {
    ((const fr_expansion *)block->x->values)->x->ops->exact_linear_predictor(block, coef, z);
    for (int64_t i = 0; i < block->rows; i += LANES) {
        const double *low = low_parts(block, i);
        vec sum = vset(0);
        for (int64_t j = 0; j < block->x->columns; j++)
            sum += vload(low + 2 * LANES * j) * coef.high[j];
        vadd_to(z.low + i, sum);
    }
}

static void exact_transposed(fr_block *block, fr_exact v, fr_exact sum) {
    ((const fr_expansion *)block->x->values)->x->ops->exact_transposed(block, v, sum);
    for (int64_t i = 0; i < block->rows; i += LANES) {
        const double *low = low_parts(block, i);
        for (int64_t j = 0; j < block->x->columns; j++)
            sum.low[j] += vsum(vload(low + 2 * LANES * j) * vload(v.high + i));
    }
}

/* The elimination must be exact, but the rotation need only be orthogonal to double precision. */
static void rotate(fr_dd ratio, fr_exact top, fr_exact bottom, int64_t count) {
    const vec cosine = vset(1 / sqrt(1 + ratio.high * ratio.high)), sine = cosine * ratio.high;
    const vdd negative_sine = times(-cosine, (vdd){vset(ratio.high), vset(ratio.low)});
    for (int64_t i = 0; i < count; i += LANES) {
        vdd a = load(top, i), b = load(bottom, i);
        store(top, i, add(times(cosine, a), times(sine, b)));
        store(bottom, i, add(times(cosine, b), product(negative_sine, a)));
    }
}

const fr_expansion_kernels FR_KERNELS(fr_expander) = {fill, step, exact_linear_predictor,
                                                      exact_transposed, rotate};
