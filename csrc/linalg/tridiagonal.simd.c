#include "linalg/tridiagonal.h"
#include "simd/vector.h"

enum { ROWS = 4 };

FR_INLINE void sweep_span(bool mirrored, double *m, int64_t ld, int64_t from, int64_t to,
                          const double *v, const double *w, const double *u, double *p,
                          vec own[3][ROWS], vec sums[ROWS]) {
    for (int64_t j = from; j < to; j += LANES) {
        vec vj = vload(v + j), wj = vload(w + j), uj = vload(u + j), pj = vload(p + j);
        FR_UNROLL for (int r = 0; r < ROWS; r++) {
            vec entry = vfma(own[0][r], wj, vfma(own[1][r], vj, vload(m + r * ld + j)));
            vstore(m + r * ld + j, entry);
            sums[r] = vfma(entry, uj, sums[r]);
            pj = vfma(entry, own[2][r], pj);
        }
        if (mirrored) vstore(p + j, pj);
    }
}

static void sweep(double *m, int64_t ld, int64_t first, const double *v, const double *w,
                  const double *u, double *p) {
    for (int64_t i = first; i < first + FR_PAD; i += ROWS) {
        vec own[3][ROWS], sums[ROWS] = {0};
        FR_UNROLL for (int r = 0; r < ROWS; r++) {
            own[0][r] = vset(-v[i + r]), own[1][r] = vset(-w[i + r]), own[2][r] = vset(u[i + r]);
        }
        sweep_span(true, m + i * ld, ld, 0, first, v, w, u, p, own, sums);
        sweep_span(false, m + i * ld, ld, first, first + FR_PAD, v, w, u, p, own, sums);
        FR_UNROLL for (int r = 0; r < ROWS; r++) p[i + r] += vsum(sums[r]);
    }
}

static void forms(const double *lower, const double *inverse_pivots, int64_t count, int64_t size,
                  const double *x, int64_t columns, int64_t ld, double *out) {
    for (int64_t i = 0; i < columns; i += LANES) {
        for (int64_t first = 0; first < count; first += FR_FORMS_AT_ONCE) {
            vec solved[FR_FORMS_AT_ONCE] = {0}, sums[FR_FORMS_AT_ONCE] = {0};
            for (int64_t j = 0; j < size; j++) {
                vec entry = vload(x + j * ld + i);
                FR_UNROLL for (int a = 0; a < FR_FORMS_AT_ONCE; a++) {
                    int64_t at = (first + a) * size + j;
                    solved[a] = vfma(vset(-lower[at]), solved[a], entry);
                    sums[a] = vfma(inverse_pivots[at] * solved[a], solved[a], sums[a]);
                }
            }
            FR_UNROLL for (int a = 0; a < FR_FORMS_AT_ONCE; a++) {
                if (first + a < count) vstore(out + (first + a) * ld + i, sums[a]);
            }
        }
    }
}

const fr_tridiagonal_kernels FR_KERNELS(fr_tridiagonal_ops) = {sweep, forms};
