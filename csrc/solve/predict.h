#ifndef FR_PREDICT_H
#define FR_PREDICT_H

#include "design/pass.h"
#include "loss/loss.h"

typedef enum {
    FR_SCORES,        /* rows x scores doubles */
    FR_MEANS,         /* the same, through the loss's `mean` */
    FR_PROBABILITIES, /* rows x classes doubles: one score stands for two classes */
    FR_LOG_PROBABILITIES,
    FR_CLASSES, /* the index of each row's likeliest class, as int64 */
} fr_output;

/* From the scores intercept[k] + sum over j of x[i][j] coef[k][j]. `loss` serves FR_MEANS alone.
 * Fails if a score is not finite. */
fr_status fr_predict(fr_run *run, const fr_design *x, const double *coef, const double *intercept,
                     int64_t scores, const fr_loss *loss, fr_output output, void *out);

/* out[i] = the expected y of a model with one score. `offset` may be NULL. */
fr_status fr_predict_linked(fr_run *run, const fr_design *x, const double *coef, double intercept,
                            const double *offset, fr_link link, double *out);

/* Turns a block's scores into `output`, and writes that to the block's rows of `out`. z is
 * overwritten, and must follow a spare array. FR_MEANS uses `link` if `loss` is NULL. */
void fr_store_prediction(const fr_block *block, double *z, int64_t scores, fr_output output,
                         const fr_loss *loss, fr_link link, void *out);

/* Replaces z, which is [score][count] with count padded, with its log-softmax. */
typedef struct {
    void (*apply)(int64_t count, int64_t scores, double *z);
} fr_log_softmax_kernel;

FR_DECLARE_KERNELS(fr_log_softmax_kernel, fr_log_softmax)

#endif
