#include "linalg/factor.h"
#include "runtime/parallel.h"
#include "runtime/random.h"

#include <math.h>

enum { PANEL = 128, GROUP = 8, STRIP = 48, WIDE_STRIP = 96 };

fr_status fr_factor_init(fr_run *run, fr_factor *f, int64_t size, int64_t extra) {
    *f = (fr_factor){.size = size, .ld = fr_leading(size + extra)};
    f->r = fr_alloc(run, size, (size_t)f->ld * sizeof(double));
    f->unit = fr_doubles(run, size);
    return run->status;
}

static double unit_for(double diagonal) { return diagonal ? 1 / sqrt(fabs(diagonal)) : 1; }

void fr_equilibrate(fr_factor *f) {
    for (int64_t j = 0; j < f->size; j++) f->unit[j] = unit_for(f->r[j * f->ld + j]);
    for (int64_t i = 0; i < f->size; i++) {
        double *row = f->r + i * f->ld, unit = f->unit[i];
        for (int64_t j = i; j < f->size; j++) row[j] = row[j] * unit * f->unit[j];
    }
}

void fr_equilibrate_columns(fr_factor *f) {
    fr_zero(f->unit, f->size);
    for (int64_t i = 0; i < f->size; i++) {
        const double *row = f->r + i * f->ld;
        for (int64_t j = i; j < f->size; j++) f->unit[j] += row[j] * row[j];
    }
    for (int64_t j = 0; j < f->size; j++) f->unit[j] = unit_for(f->unit[j]);
    for (int64_t i = 0; i < f->size; i++) {
        for (int64_t j = i; j < f->size; j++) f->r[i * f->ld + j] *= f->unit[j];
    }
}

/* Subtracts from `rows` rows, starting at `row`, what the finished rows first..last-1 explain, in
 * the columns left..right-1. */
static void eliminate(const fr_factor *f, int64_t first, int64_t last, int64_t row, int64_t rows,
                      int64_t left, int64_t right) {
    const double *done = f->r + first * f->ld;
    left = left / FR_PAD * FR_PAD;
    fr_multiply(-1, done + row, 1, f->ld, done + left, f->ld, f->r + row * f->ld + left, f->ld,
                rows, right - left, last - first);
}

/* The rows first..last-1, which are finished together. */
typedef struct {
    fr_factor *f;
    int64_t first, last;
    double tolerance;
    double factors[PANEL]; /* what each row is scaled by; zero if it is dropped */
} panel;

static void take_pivot(panel *p, int64_t i) {
    fr_factor *f = p->f;
    const double pivot = f->r[i * f->ld + i];
    if (!(pivot >= f->least_pivot)) f->least_pivot = pivot;
    p->factors[i - p->first] = pivot > p->tolerance ? 1 / sqrt(pivot) : 0;
    f->rank += pivot > p->tolerance;
    fr_zero(f->r + i * f->ld, i);
}

/* Finishes the panel's rows in some columns. Those of its own square come first: they hold the
 * pivots. */
static void finish_rows(panel *p, int64_t left, int64_t right) {
    const fr_factor *f = p->f;
    for (int64_t i = p->first; i < p->last; i++) {
        const int64_t group = i / GROUP * GROUP, start = fr_max(left, i);
        if (i == group && i > p->first)
            eliminate(f, p->first, i, i, fr_min(GROUP, p->last - i), start, right);
        if (i > group) eliminate(f, group, i, i, 1, start, right);
        if (left == p->first) take_pivot(p, i);
        double *row = f->r + i * f->ld + start, factor = p->factors[i - p->first];
        factor ? fr_scale(factor, row, row, right - start) : fr_zero(row, right - start);
    }
}

static void finish_strip(void *context, int64_t strip, int thread) {
    (void)thread;
    panel *p = context;
    int64_t left = p->last + strip * WIDE_STRIP;
    finish_rows(p, left, fr_min(left + WIDE_STRIP, p->f->size));
}

/* Takes all the finished rows out of a strip of the panel. Task 0 has the panel's own square, and
 * finishes it while the other threads do the rest. */
static void eliminate_strip(void *context, int64_t task, int thread) {
    (void)thread;
    panel *p = context;
    const fr_factor *f = p->f;
    const int64_t left = p->last + (task - 1) * STRIP, right = fr_min(left + STRIP, f->size);
    for (int64_t done = 0; done < p->first; done += PANEL) {
        if (task) eliminate(f, done, done + PANEL, p->first, PANEL, left, right);
        for (int64_t row = p->first; !task && row < p->last; row += GROUP)
            eliminate(f, done, done + PANEL, row, fr_min(GROUP, p->last - row), row, p->last);
    }
    if (!task) finish_rows(p, p->first, p->last);
}

/* Left-looking, so that a row is written only while it is in the panel, and then only read. */
fr_status fr_cholesky(fr_run *run, fr_factor *f, double tolerance) {
    f->rank = 0;
    f->least_pivot = 1;
    for (int64_t first = 0; first < f->size; first += PANEL) {
        panel p = {f, first, fr_min(f->size, first + PANEL), tolerance, {0}};
        const int64_t left = f->size - p.last;
        const double work = (double)left * PANEL / 12;
        FR_TRY(fr_parallel_for(run, 1 + fr_ceil_div(left, STRIP), 2 * (double)first * work,
                               eliminate_strip, &p));
        FR_TRY(fr_parallel_for(run, fr_ceil_div(left, WIDE_STRIP), 2 * PANEL * work, finish_strip,
                               &p));
    }
    return FR_OK;
}

fr_status fr_reveal_rank(fr_run *run, fr_factor *f, int64_t extra, const double *noise) {
    fr_allocation *mark = fr_mark(run);
    double *v = fr_doubles(run, f->ld);
    FR_TRY(run->status);
    f->rank = 0;
    for (int64_t j = 0; j < f->size; j++) {
        FR_TRY(fr_poll(run));
        double *row = f->r + j * f->ld, allowed = 0;
        fr_null_vector(f, j, v);
        for (int64_t i = 0; i <= j; i++) allowed += (v[i] * noise[i]) * (v[i] * noise[i]);
        if (fabs(row[j]) > sqrt(allowed)) {
            f->rank++;
            continue;
        }
        /* The rest of the row still belongs to the later columns. */
        fr_copy(row, v, f->ld);
        fr_zero(row, f->ld);
        fr_linalg()->qr_update(f->r, v, 1, f->ld, j + 1, f->size, f->size + extra);
    }
    fr_release(run, mark);
    return FR_OK;
}

/* Both solves take FR_PAD rows at a time, whose parts right of their own square are aligned. */
void fr_solve_lower(const fr_factor *f, double *x) {
    for (int64_t first = 0; first < f->size; first += FR_PAD) {
        const int64_t end = fr_min(first + FR_PAD, f->size);
        double weights[FR_PAD] = {0};
        for (int64_t i = first; i < end; i++) {
            if (fr_dropped(f, i)) continue;
            const double *row = f->r + i * f->ld, solved = x[i] /= row[i];
            for (int64_t j = i + 1; j < end; j++) x[j] -= solved * row[j];
            weights[i - first] = -solved;
        }
        if (end < f->size)
            fr_linalg()->add_rows(f->r + first * f->ld + end, f->ld, weights, FR_PAD, x + end,
                                  f->size - end);
    }
}

void fr_solve_lower_strip(const fr_factor *f, double *b, int64_t count) {
    enum { ROWS = 16 }; /* that are solved for, and then taken out of the rest in one product */
    for (int64_t first = 0; first < f->size; first += ROWS) {
        const int64_t end = fr_min(first + ROWS, f->size);
        const double *r = f->r + first * f->ld, *solved = b + first * FR_STRIP;
        for (int64_t i = first; i < end; i++) {
            double *row = b + i * FR_STRIP, pivot = f->r[i * f->ld + i];
            fr_multiply(-1, r + i, 1, f->ld, solved, FR_STRIP, row, FR_STRIP, 1, count, i - first);
            fr_scale(pivot ? 1 / pivot : 0, row, row, fr_padded(count));
        }
        fr_multiply(-1, r + end, 1, f->ld, solved, FR_STRIP, b + end * FR_STRIP, FR_STRIP,
                    f->size - end, count, end - first);
    }
}

static void solve_leading(const fr_factor *f, int64_t size, double *x) {
    for (int64_t end = size, first; end > 0; end = first) {
        first = (end - 1) / FR_PAD * FR_PAD;
        double sums[FR_PAD] = {0};
        if (end < size)
            fr_linalg()->dot_rows(f->r + first * f->ld + end, f->ld, x + end, size - end, sums);
        for (int64_t i = end - 1; i >= first; i--) {
            const double *row = f->r + i * f->ld;
            double rest = x[i] - sums[i - first];
            for (int64_t j = end - 1; j > i; j--) rest -= row[j] * x[j];
            x[i] = row[i] ? rest / row[i] : 0;
        }
    }
}

void fr_solve_upper(const fr_factor *f, double *x) { solve_leading(f, f->size, x); }

void fr_factor_solve(const fr_factor *f, double *x) {
    for (int64_t j = 0; j < f->size; j++) x[j] *= f->unit[j];
    fr_solve_lower(f, x);
    fr_solve_upper(f, x);
    for (int64_t j = 0; j < f->size; j++) x[j] *= f->unit[j];
}

void fr_null_vector(const fr_factor *f, int64_t j, double *v) {
    for (int64_t i = 0; i < j; i++) v[i] = -f->r[i * f->ld + j];
    solve_leading(f, j, v);
    fr_zero(v + j, f->size - j);
    v[j] = 1;
}

double fr_least_kept_pivot(const fr_factor *f) {
    double least = 1;
    for (int64_t i = 0; i < f->size; i++) {
        if (!fr_dropped(f, i) && f->r[i * f->ld + i] < least) least = f->r[i * f->ld + i];
    }
    return least * least;
}

double fr_inverse_iteration(const fr_factor *f, int64_t skip, int rounds, double *x) {
    for (int64_t j = 0; j < f->size; j++) x[j] = fr_uniform((uint64_t)j) - 0.5;
    fr_zero(x, skip);
    double norm = sqrt(fr_dot(x, x, f->size));
    for (int round = 0; round < rounds && norm > 0; round++) {
        fr_scale(1 / norm, x, x, f->size);
        fr_solve_lower(f, x);
        fr_solve_upper(f, x);
        fr_zero(x, skip);
        norm = sqrt(fr_dot(x, x, f->size));
    }
    return isnan(norm) ? INFINITY : fmax(norm, 1);
}
