#include "sgd/sdca_step.h"

/* The weights from entry j on, or the one at j if not `many`. */
FR_INLINE vec weights_at(bool many, bool has_l1, const fr_sdca_learner *l, int64_t j) {
    vec unshrunk = get(many, l->unshrunk + j);
    return has_l1 ? unshrunk - vclamp(unshrunk, get(many, l->thresholds + j)) : unshrunk;
}

typedef struct {
    double predictor, leverage; /* z . w, and the sum of z^2 step_size */
} products;

FR_INLINE products dense_products(bool has_l1, const fr_sdca_learner *l, const double *row,
                                  int64_t width) {
    vec predictor[2] = {{0}}, leverage[2] = {{0}};
    for (int64_t j = 0; j < width; j += 2 * LANES) {
        FR_UNROLL for (int k = 0; k < 2; k++) {
            if (k && j + LANES >= width) break;
            const int64_t at = j + k * LANES;
            vec z = vload(row + at);
            predictor[k] = vfma(z, weights_at(true, has_l1, l, at), predictor[k]);
            leverage[k] = vfma(z * z, vload(l->step_size + at), leverage[k]);
        }
    }
    return (products){vsum(predictor[0] + predictor[1]), vsum(leverage[0] + leverage[1])};
}

FR_INLINE double sparse_predictor(bool has_l1, const fr_sdca_learner *l, const fr_sgd_entry *e,
                                  const fr_sgd_entry *end) {
    double even = 0, odd = 0;
    for (; e + 1 < end; e += 2) {
        even += e[0].z * weights_at(false, has_l1, l, e[0].column)[0];
        odd += e[1].z * weights_at(false, has_l1, l, e[1].column)[0];
    }
    return e < end ? even + odd + e->z * weights_at(false, has_l1, l, e->column)[0] : even + odd;
}

FR_INLINE double sparse_leverage(const fr_sdca_learner *l, const fr_sgd_entry *e,
                                 const fr_sgd_entry *end) {
    double sum = 0;
    for (; e < end; e++) sum += e->z * e->z * l->step_size[e->column];
    return sum;
}

FR_INLINE void add_row(bool sparse, fr_sdca_learner *l, const fr_sgd_batch *b, int64_t i,
                       double multiple) {
    const fr_sgd_problem *p = l->standardisation->problem;
    const double *step_size = l->step_size;
    double *to = l->unshrunk;
    to[l->width] += multiple * l->one * step_size[l->width];
    if (sparse) {
        const fr_sgd_entry *e = b->entries + b->offsets[i], *end = b->entries + b->offsets[i + 1];
        for (; e < end; e++) to[e->column] += multiple * (e->z * step_size[e->column]);
        return;
    }
    const double *row = b->z + i * l->width;
    for (int64_t j = 0, columns = p->data->x->columns; j < columns; j += LANES)
        vstore(to + j, vfma(vset(multiple), vload(row + j) * vload(step_size + j), vload(to + j)));
}

FR_INLINE void visit_rows(bool stepping, bool sparse, bool has_l1, fr_sdca_learner *l,
                          const fr_sgd_batch *b) {
    const fr_sgd_problem *p = l->standardisation->problem;
    const loss_shape shape = shape_of(p);
    for (int64_t i = 0; i < b->count; i++) {
        if (i + 8 < b->count) __builtin_prefetch(l->rows + b->rows[i + 8]);
        const fr_sgd_entry *first = sparse ? b->entries + b->offsets[i] : NULL;
        const fr_sgd_entry *end = sparse ? b->entries + b->offsets[i + 1] : NULL;
        products row = sparse ? (products){sparse_predictor(has_l1, l, first, end), 0}
                              : dense_products(has_l1, l, b->z + i * l->width, p->data->x->columns);
        const double z = l->outputs[i] =
            row.predictor + (l->origin + l->one * l->unshrunk[l->width]);
        if (!stepping) continue;
        fr_row_dual *dual = l->rows + b->rows[i];
        const double y = targets(p->loss, vset(b->y[i]), vset((double)l->label))[0];
        /* Most rows of a hinge loss were, and still are, where it is flat. */
        if (shape.classifies && !shape.exponential && dual->derivative == 0 && y * z >= 1) continue;
        if (sparse) row.leverage = sparse_leverage(l, first, end);
        const double share = l->share * b->weight[i];
        const double leverage = share * (row.leverage + l->one * l->one * l->step_size[l->width]);
        const double change = update_dual(shape, dual, z, y, leverage);
        if (change != 0) add_row(sparse, l, b, i, share * change);
    }
}

FR_INLINE void visit(bool stepping, fr_sdca_learner *l, const fr_sgd_batch *b) {
    FR_UNROLL for (int type = 0; type < 4; type++) {
        if (type == !!b->entries + 2 * !!l->thresholds)
            visit_rows(stepping, type & 1, type & 2, l, b);
    }
}

static void step(fr_sdca_learner *l, const fr_sgd_batch *b) { visit(true, l, b); }

static void measure(fr_sdca_learner *l, const fr_sgd_batch *b) {
    const fr_sgd_problem *p = l->standardisation->problem;
    const loss_shape shape = shape_of(p);
    visit(false, l, b);
    row_terms sum = {{0}, {0}, {0}};
    for (int64_t i = 0; i < b->count; i += LANES) {
        vec derivatives = vset(0), predictors = derivatives, weight = vload(b->weight + i);
        FR_UNROLL for (int k = 0; k < LANES; k++) {
            fr_row_dual row = l->rows[b->rows[fr_min(i + k, b->count - 1)]];
            derivatives[k] = row.derivative, predictors[k] = row.predictor;
        }
        vec y = targets(p->loss, vload(b->y + i), vset((double)l->label));
        row_terms row = terms_of(p, shape, vload(l->outputs + i), y, derivatives, predictors);
        vmask real = vfirst(b->count - i);
        sum.loss += vkeep(real, weight * row.loss);
        sum.bound += vkeep(real, weight * row.bound);
        sum.gap += vkeep(real, weight * row.gap);
    }
    l->sums.loss += l->share * vsum(sum.loss);
    l->sums.bound += l->share * vsum(sum.bound);
    l->sums.gap += l->share * vsum(sum.gap);
}

static fr_sdca_position locate(fr_sdca_learner *l) {
    const double *decay = l->standardisation->decay, *l1 = l->standardisation->l1;
    vec penalty = vset(0), size = penalty, distance = penalty, turn = penalty;
    for (int64_t j = 0; j < l->size; j += LANES) {
        vec w = weights_at(true, l->thresholds, l, j), away = w - vload(l->centre + j);
        vstore(l->w + j, w);
        penalty += vabs(w) * (vload(l1 + j) + 0.5 * vload(decay + j) * vabs(w));
        size += w * w;
        distance += away * away;
        turn += away * (w - vload(l->previous + j));
    }
    return (fr_sdca_position){vsum(penalty), vsum(size), vsum(distance), vsum(turn)};
}

static fr_sdca_trust_step trust_step(const fr_sdca_learner *l, double multiplier) {
    vec decrease = vset(0), length = decrease;
    for (int64_t j = 0; j < l->size; j += LANES) {
        vec descent = l->damping * (vload(l->w + j) - vload(l->centre + j));
        vec move = descent / (vload(l->standardisation->decay + j) + multiplier);
        decrease += descent * move, length += move * move;
    }
    return (fr_sdca_trust_step){vsum(decrease), vsum(length)};
}

static void recentre(fr_sdca_learner *l, double damping, double momentum) {
    const double before = l->damping;
    for (int64_t j = 0; j < l->size; j += LANES) {
        vec w = vload(l->w + j), old = vload(l->centre + j),
            decay = vload(l->standardisation->decay + j);
        vec centre = w + momentum * (w - vload(l->previous + j));
        vec step_size = 1.0 / (decay + damping);
        vec of_rows = vload(l->unshrunk + j) * (decay + before) - before * old;
        vstore(l->unshrunk + j, step_size * (of_rows + damping * centre));
        vstore(l->step_size + j, step_size), vstore(l->centre + j, centre),
            vstore(l->previous + j, w);
        if (l->thresholds) vstore(l->thresholds + j, step_size * vload(l->standardisation->l1 + j));
    }
    l->damping = damping;
}

const fr_sdca_kernels FR_KERNELS(fr_sdca_ops) = {step, measure, locate, trust_step, recentre};
