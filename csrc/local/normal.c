/* A query's normal equations G b = r, solved by G = L D L', with a first-order bound on the error.
 *
 * The value is z'b = l'r, where z holds the terms at the query and G l = z. Errors of s_a s_b in G
 * and s_a s_0 in r (y has variance 1) move it by at most (sum |l_a| s_a) (s_0 + sum |b_a| s_a). */
#include "local/model.h"

#include <math.h>

/* Overwrites x with G^-1 x. `lower` holds L, and 1 / D on its diagonal. */
FR_INLINE void substitute(const double *lower, int64_t terms, double *x) {
    for (int64_t a = 1; a < terms; a++) {
        for (int64_t b = 0; b < a; b++) x[a] -= lower[a * terms + b] * x[b];
    }
    for (int64_t a = 0; a < terms; a++) x[a] *= lower[a * terms + a];
    for (int64_t a = terms - 1; a > 0; a--) {
        for (int64_t b = 0; b < a; b++) x[b] -= lower[a * terms + b] * x[a];
    }
}

FR_INLINE bool factorise(const fr_local_model *model, const fr_normal_equations *equations,
                         int64_t terms, double *lower, double *unscaled) {
    for (int64_t a = 0; a < terms; a++) {
        double *row = lower + a * terms;
        for (int64_t b = 0; b <= a; b++) {
            double entry = equations->sums[model->sum_of[a * terms + b]];
            for (int64_t c = 0; c < b; c++) entry -= unscaled[c] * lower[b * terms + c];
            unscaled[b] = entry;
            if (b < a) row[b] = entry * lower[b * terms + b];
        }
        bool is_reliable = PIVOT_TOLERANCE * unscaled[a] > equations->error_bounds[a] + LEAST_PIVOT;
        if (!is_reliable && !model->redundant[a]) return false;
        row[a] = model->redundant[a] ? 0 : 1 / unscaled[a];
    }
    return true;
}

FR_INLINE bool solve(const fr_local_worker *worker, const fr_normal_equations *equations,
                     int64_t terms) {
    const fr_local_model *model = worker->model;
    const fr_local_queries *queries = worker->queries;
    double *lower = worker->normal, *z = lower + terms * terms, *l = z + terms, *b = l + terms;
    if (!factorise(model, equations, terms, lower, b + terms)) return false;

    for (int64_t a = 0; a < terms; a++) {
        fr_pair factors = model->factors[a];
        l[a] = z[a] = equations->at[factors.first] * equations->at[factors.second];
        b[a] = equations->sums[model->sums - terms + a];
    }
    substitute(lower, terms, l);
    substitute(lower, terms, b);
    double sensitivity = 0, error = sqrt(equations->error_bounds[0]), leverage = 0;
    for (int64_t a = 0; a < terms; a++) {
        double s = sqrt(equations->error_bounds[a]);
        sensitivity += fabs(l[a]) * s, error += fabs(b[a]) * s, leverage += l[a] * z[a];
    }
    if (!(sensitivity * error <= VALUE_TOLERANCE)) return false;

    int64_t query = equations->query;
    if (queries->variance) {
        double variance = 0, size = 0;
        for (int64_t a = 0; a < terms; a++) {
            for (int64_t c = 0; c < terms; c++) {
                double part = l[a] * equations->squares[model->sum_of[a * terms + c]] * l[c];
                variance += part, size += fabs(part);
            }
        }
        if (!(SUM_ROUNDING * size < PIVOT_TOLERANCE * variance)) return false;
        queries->variance[query] = variance * model->count_scale;
    }
    if (queries->leverage) queries->leverage[query] = leverage * model->count_scale;
    fr_store_polynomial(worker, query, b, equations->at, model->data.metric, equations->unit,
                        model->y_centre);
    return true;
}

bool fr_solve_normal(const fr_local_worker *worker, const fr_normal_equations *equations) {
    int64_t terms = worker->model->terms;
    return terms == 2 ? solve(worker, equations, 2) : solve(worker, equations, terms);
}

void fr_store_polynomial(const fr_local_worker *worker, int64_t query, const double *coefficients,
                         const double *at, const double *scales, double unit, double origin) {
    const fr_local_model *model = worker->model;
    double value = 0;
    for (int64_t a = 0; a < model->terms; a++)
        value += coefficients[a] * at[model->factors[a].first] * at[model->factors[a].second];
    worker->queries->value[query] = origin + model->y_deviation * value;
    if (!worker->queries->slopes) return;

    int64_t columns = model->data.columns;
    double *slopes = worker->queries->slopes + query * columns;
    for (int64_t j = 0; j < columns; j++) slopes[j] = 0;
    for (int64_t a = 1; a < model->terms; a++) {
        fr_pair factors = model->factors[a];
        slopes[factors.second - 1] += coefficients[a] * at[factors.first];
        if (factors.first) slopes[factors.first - 1] += coefficients[a] * at[factors.second];
    }
    for (int64_t j = 0; j < columns; j++)
        slopes[j] = slopes[j] / unit * scales[j] * model->y_deviation;
}
