/* Predictions of a linear model: its linear predictors, means, probabilities or classes. */
#ifndef FR_PREDICT_PREDICT_H
#define FR_PREDICT_PREDICT_H

#include "design/pass.h"
#include "loss/loss.h"

typedef enum {
    FR_LINEAR_PREDICTORS, /* rows x outputs doubles */
    FR_MEANS,             /* the same, through the inverse of the link */
    FR_PROBABILITIES,     /* rows x classes doubles: one output stands for two classes */
    FR_LOG_PROBABILITIES,
    FR_CLASSES, /* the index of each row's likeliest class, as int64 */
} fr_output;

/* How the log odds of binary models become a number for each class. */
typedef enum {
    FR_NO_DECODING,
    FR_ONE_VS_REST, /* the log of the probability that the class's own model gives */
    /* A model for each pair (0, 1), (0, 2), ..., (1, 2), ..., positive towards the second: */
    FR_VOTES,   /* the pairs that a class wins, and less than a third more or less for ties */
    FR_COUPLED, /* -log(1 + the sum of the odds against the class) */
} fr_decoding;

/* The columns that decoding `outputs` outputs gives. */
int64_t fr_decoded_width(fr_decoding decoding, int64_t outputs);

typedef struct {
    /* If `coef` is NULL, the linear predictors are just the columns of x, which is stored and
     * dense. */
    const double *coef, *intercept;
    int64_t outputs;
    /* Optional: each row's group. `coef` and `intercept` then have a leading axis of groups, and an
     * intercept of minus infinity rules a class out. */
    const int32_t *groups;
    const double *offset; /* optional, for one output */
    fr_decoding decoding;
    fr_output output;
    fr_link link; /* serves FR_MEANS */
    /* Optional: FR_CLASSES gives these items in place of their indices. */
    const char *labels;
    int64_t label_bytes;
    void *out;
} fr_prediction;

/* From the linear predictors intercept[k] + sum over j of x[i][j] coef[k][j]. Fails as
 * FR_NOT_FINITE if one is not finite, or if x is raw and malformed. The caller owns every array. */
fr_status fr_predict(fr_run *run, const fr_design *x, const fr_prediction *p);

/* z is [output][count], with count padded. */
typedef struct {
    void (*softmax)(int64_t count, int64_t outputs, double *z);
    void (*log_softmax)(int64_t count, int64_t outputs, double *z);
    void (*log_logistic)(int64_t count, double *z);
    /* From the log odds in z[1], the probabilities of two classes. */
    void (*two_classes)(int64_t count, double *z);
    void (*votes)(int64_t count, int64_t classes, const double *z, double *out);
    void (*coupled)(int64_t count, int64_t classes, const double *z, double *out);
    /* For i < rows: out[i] = the first k with the largest z[k][i], and out[i][k] = z[k][i]. */
    void (*store_best)(int64_t count, int64_t outputs, const double *z, int64_t rows, int64_t *out);
    void (*store)(int64_t count, int64_t outputs, const double *z, int64_t rows, double *out);
} fr_output_kernels;

FR_DECLARE_KERNELS(fr_output_kernels, fr_outputs)

#endif
