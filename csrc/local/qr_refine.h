/* Iterative refinement of a query's normal equations, with their residual in double-double.
 * Terms are exact products there, so one that is a sum of others in the heavy rows stays so.
 * Only qr.simd.c includes this. */
#ifndef FR_LOCAL_QR_REFINE_H
#define FR_LOCAL_QR_REFINE_H

#include "linalg/double_double.h"
#include "local/qr_problem.h"
#include "simd/compensated.h"

/* Doubles of `refining` for each term. */
enum { REFINEMENT_SCRATCH = 3 + 2 * FR_PAD };

/* Each gains at least five digits, as the terms that are kept differ by a part in 1e10. */
enum { REFINEMENT_ROUNDS = 3 };

/* The low parts of `solution` as double-doubles. */
static inline double *low_parts(const problem *p) { return p->refining; }

/* (high, low) += (times, times_low) term a of the loaded offsets. */
FR_INLINE void add_term(const problem *p, int64_t a, vec times, vec times_low, vec *high,
                        vec *low) {
    const fr_pair factors = p->model->factors[a];
    vec u = vload(p->offsets + factors.first * LANES),
        v = vload(p->offsets + factors.second * LANES);
    vec term = u * v, product = times * term;
    vcompensated_add(high, low, product);
    *low += vproduct_error(times, term, product) +
            (times * vproduct_error(u, v, term) + times_low * term);
}

/* y less the solution's polynomial, at the loaded offsets. */
FR_INLINE vec residual_of(const problem *p, vec y) {
    vec low = vset(0);
    for (int64_t step = 0; step < p->steps; step++) {
        const int64_t a = p->worker->pivots[step];
        add_term(p, a, vset(-p->solution[a]), vset(-low_parts(p)[a]), &y, &low);
    }
    return y + low;
}

/* Adds times each pivot's term to its pair of vectors in `sums`. */
FR_INLINE void add_terms(const problem *p, vec times, double *sums) {
    for (int64_t step = 0; step < p->steps; step++, sums += 2 * LANES) {
        vec high = vload(sums), low = vload(sums + LANES);
        add_term(p, p->worker->pivots[step], times, vset(0), &high, &low);
        vstore(sums, high), vstore(sums + LANES, low);
    }
}

/* Sets z to the right side less G solution. */
static inline void find_residual(const problem *p, bool of_y, double *sums, double *z) {
    memset(sums, 0, (size_t)p->steps * 2 * sizeof(vec));
    for (int64_t j = 0; j <= p->model->data.columns; j++)
        vstore(p->offsets + j * LANES, vset(p->at[j]));
    if (!of_y) add_terms(p, (vec){1}, sums);
    for (int64_t k = 0; k < p->leaves; k++) {
        for (int i = 0; i < LEAF; i += LANES) {
            const int64_t leaf = p->worker->leaves[k];
            const vec sqrt_weight = vload(p->sqrt_weights + k * LEAF + i);
            if (vsum(sqrt_weight) == 0) continue;
            load_offsets(p, leaf, i);
            vec y = of_y ? y_offsets(p, leaf, i, sqrt_weight) : vset(0);
            add_terms(p, residual_of(p, y) * sqrt_weight * sqrt_weight, sums);
        }
    }
    for (int64_t step = 0; step < p->steps; step++) {
        fr_dd total = {0, 0};
        for (int i = 0; i < 2 * LANES; i++) total = fr_dd_add(total, (fr_dd){*sums++, 0});
        z[p->worker->pivots[step]] = total.high;
    }
}

/* Refines `solution`. The right side is that of y, or else the terms at the query. */
static inline void refine(const problem *p, bool of_y) {
    const int64_t terms = p->model->terms;
    double *low = low_parts(p), *z = low + terms, *orthogonal = z + terms;
    memset(low, 0, (size_t)terms * 2 * sizeof *low);
    for (int round = 0; round < REFINEMENT_ROUNDS; round++) {
        find_residual(p, of_y, orthogonal + terms, z);
        eliminate(p, z, orthogonal);
        back_substitute(p, orthogonal, 1, z);
        for (int64_t a = 0; a < terms; a++) {
            fr_dd sum = fr_dd_add((fr_dd){p->solution[a], low[a]}, (fr_dd){z[a], 0});
            p->solution[a] = sum.high, low[a] = sum.low;
        }
    }
}

#endif
