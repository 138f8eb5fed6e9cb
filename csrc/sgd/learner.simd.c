/* The steps. With g the loss's derivative at a row z of weight v, each is
 *
 *     w <- (1 - rate l2) w - rate v g z,    b <- b - rate v g,
 *
 * followed by the L1 penalty. Where `many` is false there is one output, in the first lane. */
#include "sgd/learner.h"
#include "sgd/row_loss.h"

FR_INLINE vec classes_from(int64_t first) {
    return (vec){EACH_LANE(LANE_INDEX, 0)} + (double)first;
}

/* The multiple of row i to add to the outputs from k on. `dot` is their product with the row.
 * Moves the intercepts. */
FR_INLINE vec step_for(bool many, loss_shape shape, fr_learner *l, const fr_sgd_batch *batch,
                       int64_t i, int64_t k, vec dot) {
    const fr_sgd_problem *p = l->shared->problem;
    double *intercept = l->w + l->slopes + k;
    vec z = dot + get(many, intercept);
    put(many, l->outputs + (many ? i * FR_PAD + k : i), z);
    vec y = targets(p->loss, vset(batch->y[i]), classes_from(l->first + k));
    vec step = row_derivative(p, shape, z, y) * (-batch->rate[i] * batch->weight[i]);
    if (l->shared->settings->guarded)
        step = vclamp(step,
                      useful_move(p, shape, z, y) * (1 / (batch->norm[i] + p->intercept + 1e-100)));
    if (many) step = vkeep(vfirst(l->count - k), step);
    if (p->intercept && batch->learn) put(many, intercept, get(many, intercept) + step);
    return step;
}

/* Apart from the steps, so that it does not lengthen their chain of dependent operations. */
static void add_losses(fr_learner *l, const fr_sgd_batch *batch) {
    const fr_sgd_problem *p = l->shared->problem;
    const loss_shape shape = shape_of(p);
    vec sum = vset(0);
    for (int64_t i = 0; l->count == 1 && i < batch->count; i += LANES) {
        vec y = targets(p->loss, vload(batch->y + i), vset((double)l->first));
        vec loss = row_loss(p, shape, vload(l->outputs + i), y);
        sum += vkeep(vfirst(batch->count - i), loss * vload(batch->weight + i));
    }
    for (int64_t k = 0; l->count > 1 && k < l->count; k += LANES) {
        for (int64_t i = 0; i < batch->count; i++) {
            vec y = targets(p->loss, vset(batch->y[i]), classes_from(l->first + k));
            vec loss = row_loss(p, shape, vload(l->outputs + i * FR_PAD + k), y);
            sum += vkeep(vfirst(l->count - k), loss * batch->weight[i]);
        }
    }
    l->loss += vsum(sum);
}

/* The cumulative L1 penalty: w moves towards zero by what is `owed` since the first step, less
 * what it has `paid`. Unlike a threshold at each step, noise does not lift it off zero again. */
FR_INLINE vec pay_l1(bool many, vec w, double *paid, vec owed) {
    vec unpenalised = w - get(many, paid), now = -vclamp(unpenalised, owed);
    put(many, paid, now);
    return unpenalised + now;
}

FR_INLINE bool averaging(const fr_learner *l, const fr_sgd_batch *batch, int64_t i) {
    return l->average && batch->steps + (double)(i + 1) >= l->shared->settings->average_from;
}

/* Brings the average up to date, and folds the factor into w. */
static void sample(fr_learner *l) {
    const double steps = l->unsampled, factor = l->factor, factor_sum = l->factor_sum;
    double *w = l->w, *average = l->average, *excess = l->excess;
    if (steps > 0) {
        const double slope_sum = excess ? factor_sum : factor;
        l->averaged += steps;
        double share = (l->recency + 1) * steps / (l->averaged + l->recency * steps);
        l->lag *= 1 - share;
        for (int64_t at = 0, end = l->slopes + FR_PAD; at < end; at += LANES) {
            vec old = vload(average + at);
            vec latest = vload(w + at) * (at < l->slopes ? slope_sum : !excess);
            if (excess) {
                latest = (latest - vload(excess + at)) / steps;
                vstore(excess + at, vset(0));
            }
            vstore(average + at, vfma(latest - old, vset(share), old));
        }
    }
    for (int64_t at = 0; factor != 1 && at < l->slopes; at++) w[at] *= factor;
    l->shrink *= factor, l->factor = 1, l->factor_sum = l->unsampled = 0;
}

static void settle(fr_learner *l) {
    const fr_sgd_problem *p = l->shared->problem;
    const double *l1 = l->shared->standardisation.l1;
    sample(l);
    for (int64_t j = 0; l->shared->has_l1 && j < p->data->x->columns; j++) {
        for (int64_t k = 0, at = j * l->column_stride; k < l->count; k++, at += l->output_stride)
            l->w[at] = pay_l1(false, vset(l->w[at]), l->paid + at, vset(l->rate_sum * l1[j]))[0];
    }
}

FR_INLINE vec penalty_of(vec w, vec l1, vec decay) {
    return vabs(w) * (l1 + 0.5 * decay * vabs(w));
}

static double penalty(const fr_learner *l) {
    const fr_sgd_standardisation *f = &l->shared->standardisation;
    const int64_t columns = f->problem->data->x->columns;
    vec sum = vset(0);
    for (int64_t k = 0; k < l->count; k += LANES) sum += 0.0 * vload(l->w + l->slopes + k);
    for (int64_t k = 0; l->column_stride == 1 && k < l->count; k++) {
        for (int64_t j = 0; j < columns; j += LANES)
            sum += penalty_of(vload(l->w + k * l->output_stride + j), vload(f->l1 + j),
                              vload(f->decay + j));
    }
    for (int64_t j = 0; l->column_stride > 1 && j < columns; j++) {
        for (int64_t k = 0; k < l->count; k += LANES)
            sum += penalty_of(vload(l->w + j * FR_PAD + k), vset(f->l1[j]), vset(f->decay[j]));
    }
    return vsum(sum);
}

FR_INLINE vec dense_products(const double *z, const double *w, int64_t width) {
    vec even = vset(0), odd = vset(0);
    int64_t j = 0;
    for (; j + LANES < width; j += 2 * LANES) {
        even = vfma(vload(z + j), vload(w + j), even);
        odd = vfma(vload(z + j + LANES), vload(w + j + LANES), odd);
    }
    if (j < width) even = vfma(vload(z + j), vload(w + j), even);
    return even + odd;
}

FR_INLINE void dense_update(bool has_l1, fr_learner *l, const double *row, int64_t k, int64_t width,
                            double step, double decay_rate) {
    const double *decay = l->shared->standardisation.decay, *l1 = l->shared->standardisation.l1,
                 rate_sum = l->rate_sum;
    double *w = l->w + k * l->output_stride, *paid = has_l1 ? l->paid + k * l->output_stride : NULL;
    for (int64_t j = 0; j < width; j += LANES) {
        vec z = vload(row + j), kept = vfma(vload(decay + j), vset(-decay_rate), vset(1));
        vec next = vfma(z, vset(step), vload(w + j) * kept);
        if (has_l1) { /* only where z is not zero, as for a sparse row */
            vec before = vload(paid + j),
                after = pay_l1(true, next, paid + j, rate_sum * vload(l1 + j));
            vstore(paid + j, vselect((vmask)(z != 0.0), vload(paid + j), before));
            next = vselect((vmask)(z != 0.0), after, next);
        }
        vstore(w + j, next);
    }
}

FR_INLINE void dense_rows(bool many, fr_learner *l, const fr_sgd_batch *batch) {
    const fr_sgd_shared *s = l->shared;
    const int64_t columns = s->problem->data->x->columns, width = fr_round_up(columns, LANES);
    const int64_t count = many ? l->count : 1;
    const loss_shape shape = shape_of(s->problem);
    for (int64_t i = 0; i < batch->count; i++) {
        const double *row = batch->z + i * fr_padded(columns);
        double steps[FR_PAD];
        for (int64_t k = 0; k < count; k += LANES) {
            vec tile[LANES];
            FR_UNROLL for (int c = 0; c < LANES; c++) {
                const double *w = l->w + (k + c) * l->output_stride;
                tile[c] = k + c < count ? dense_products(row, w, width) : vset(0);
            }
            vec dot = many ? vsum_each(tile) : (vec){vsum(tile[0])};
            put(many, steps + k, step_for(many, shape, l, batch, i, k, dot));
        }
        if (!batch->learn) continue;
        double rate = batch->rate[i],
               decay_rate = rate < s->fastest_decay ? rate : s->fastest_decay;
        l->rate_sum += rate;
        for (int64_t k = 0; k < count; k++) {
            if (s->has_l1)
                dense_update(true, l, row, k, width, steps[k], decay_rate);
            else
                dense_update(false, l, row, k, width, steps[k], decay_rate);
        }
        if (averaging(l, batch, i) && ++l->unsampled >= (double)s->period) sample(l);
    }
}

static void dense(fr_learner *l, const fr_sgd_batch *batch) {
    if (l->count > 1)
        dense_rows(true, l, batch);
    else
        dense_rows(false, l, batch);
    add_losses(l, batch);
}

FR_INLINE vec sparse_product(bool many, const fr_sgd_entry *row, int64_t entries, const double *w) {
    const int64_t stride = many ? FR_PAD : 1;
    vec even = vset(0), odd = vset(0);
    int64_t e = 0;
    for (; e + 1 < entries; e += 2) {
        fr_prefetch_column(row + e, w, stride), fr_prefetch_column(row + e + 1, w, stride);
        even = vfma(vset(row[e].z), get(many, w + row[e].column * stride), even);
        odd = vfma(vset(row[e + 1].z), get(many, w + row[e + 1].column * stride), odd);
    }
    if (e < entries) even = vfma(vset(row[e].z), get(many, w + row[e].column * stride), even);
    return even + odd;
}

/* `extras` is false if there is no L1 penalty and no exact average. */
FR_INLINE void sparse_update(bool many, bool plain, bool extras, fr_learner *l,
                             const fr_sgd_entry *row, int64_t entries, int64_t k, vec step,
                             double rate) {
    const double factor = l->factor, inverse = 1 / factor, rate_sum = l->rate_sum;
    const double factor_sum = l->factor_sum, *l1 = l->shared->standardisation.l1;
    double *w = l->w, *paid = l->paid, *excess = l->excess;
    if (plain) step *= inverse;
    for (int64_t e = 0; e < entries; e++) {
        int64_t j = row[e].column, at = many ? j * FR_PAD + k : j;
        vec old = get(many, w + at);
        vec next = vfma(step, vset(row[e].z), plain ? old : old * (1 - rate * row[e].decay));
        if (extras && paid && row[e].z != 0) {
            vec owed = vset(rate_sum * l1[plain ? 0 : j]);
            next = pay_l1(many, next * factor, paid + at, owed) * inverse;
        }
        if (extras && excess)
            put(many, excess + at, get(many, excess + at) + factor_sum * (next - old));
        put(many, w + at, next);
    }
}

FR_INLINE void sparse_rows(bool many, bool plain, fr_learner *l, const fr_sgd_batch *batch) {
    const fr_sgd_shared *s = l->shared;
    const int64_t count = many ? l->count : 1;
    const loss_shape shape = shape_of(s->problem);
    /* The sum of the iterates loses as many digits as the factor has fallen by. */
    const double least_factor = l->excess ? 1e-4 : 1e-50;
    for (int64_t i = 0; i < batch->count; i++) {
        const fr_sgd_entry *row = batch->entries + batch->offsets[i];
        const int64_t entries = batch->offsets[i + 1] - batch->offsets[i];
        vec steps[FR_PAD / LANES] = {0};
        for (int64_t k = 0; k < count; k += LANES) {
            vec dot = sparse_product(many, row, entries, l->w + k);
            steps[k / LANES] = step_for(many, shape, l, batch, i, k, dot * l->factor);
        }
        if (!batch->learn) continue;
        double rate = batch->rate[i];
        l->rate_sum += rate;
        if (plain) {
            l->factor *= rate < s->fastest_decay ? 1 - rate * s->problem->l2 : 0;
            if (l->factor < least_factor) sample(l);
        }
        for (int64_t k = 0; k < count; k += LANES) {
            vec step = steps[k / LANES];
            if (l->paid || l->excess)
                sparse_update(many, plain, true, l, row, entries, k, step, rate);
            else if (many || !plain || step[0] != 0)
                sparse_update(many, plain, false, l, row, entries, k, step, rate);
        }
        if (!averaging(l, batch, i)) continue;
        l->unsampled++;
        if (l->excess) {
            l->factor_sum += l->factor;
            for (int64_t k = 0; k < count; k++) l->excess[l->slopes + k] -= l->w[l->slopes + k];
        } else if (l->unsampled >= (double)s->period) {
            sample(l);
        }
    }
}

/* Another core may have written the slopes last. Writing to them in order costs far less than
 * missing each line in the middle of a step, if the batch is going to touch most of them. */
static void claim_cache_lines(fr_learner *l, const fr_sgd_batch *batch) {
    volatile double *w = l->w;
    if (!batch->learn || l->slopes > 4 * batch->offsets[batch->count]) return;
    for (int64_t at = 0; at < l->slopes; at += FR_PAD) w[at] = w[at];
}

static void sparse(fr_learner *l, const fr_sgd_batch *batch) {
    claim_cache_lines(l, batch);
    FR_UNROLL for (int type = 0; type < 4; type++) {
        if (type == (l->count > 1) + 2 * l->shared->problem->plain)
            sparse_rows(type & 1, type & 2, l, batch);
    }
    add_losses(l, batch);
}

const fr_learner_kernels FR_KERNELS(fr_learners) = {dense, sparse, settle, penalty};
