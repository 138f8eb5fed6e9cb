#include "glm/sample.h"

/* A row's probability is its weight times (base + slope y), and at most 1. */
typedef struct {
    double base, slope;
} preference;

static double probability_of(const fr_data *data, preference p, int64_t i) {
    double probability = fr_weight_of(data, i) * (p.base + p.slope * ((const double *)data->y)[i]);
    return probability < 1 ? probability : 1;
}

/* Lays the probabilities end to end, and takes the rows that cover a whole number. */
static fr_status draw(fr_run *run, const fr_data *from, preference p, int64_t room, fr_design *x,
                      fr_data *to) {
    const fr_data data = *from;
    int64_t *index = fr_alloc_unset(run, room + 1, sizeof *index), count = 0;
    FR_TRY(run->status);
    for (int64_t i = 0, total = 1 << 19; i < data.x->rows && count < room; i++) {
        index[count] = i;
        total += (int64_t)(probability_of(&data, p, i) * 0x1p20);
        count = total >> 20;
    }
    double *y = fr_alloc_unset(run, count + 1, (data.offset ? 3 : 2) * sizeof *y);
    FR_TRY(run->status);
    double *weights = y + count, *offset = data.offset ? weights + count : NULL;
    for (int64_t k = 0; k < count; k++) {
        const int64_t i = index[k];
        y[k] = ((const double *)data.y)[i];
        weights[k] = fr_weight_of(&data, i) / probability_of(&data, p, i);
        if (offset) offset[k] = data.offset[i];
        index[k] = fr_stored_row(data.x, i);
    }
    *x = fr_take_rows(data.x, index, count);
    *to = (fr_data){
        .x = x, .y = y, .targets = 1, .weights = weights, .weight_unit = 1, .offset = offset};
    return FR_OK;
}

const fr_samples *fr_draw_samples(fr_run *run, const fr_data *data, double mean, double weight) {
    fr_samples *s = fr_alloc(run, 1, sizeof *s);
    double rows = (double)data->x->rows;
    for (int k = 0; s && k < FR_SAMPLE_LEVELS; k++) {
        rows /= FR_SAMPLE_RATIO;
        const double even = 1 / FR_SAMPLE_WASTE, rate = rows / weight;
        preference p = {rate * even, rate * (1 - even) / mean};
        if (draw(run, data, p, (int64_t)(2 * rows) + 1, &s->x[k], &s->data[k])) return NULL;
        if (!s->x[k].rows) s->data[k] = *data;
        data = &s->data[k];
    }
    return s;
}

const fr_data *fr_sample_for(const fr_samples *samples, const fr_data *data, int64_t stride) {
    for (int64_t k = 0, least = FR_SAMPLE_RATIO - 1; k < FR_SAMPLE_LEVELS && stride >= least; k++)
        data = &samples->data[k], least *= FR_SAMPLE_RATIO;
    return data;
}
