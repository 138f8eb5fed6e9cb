#include "loss/binomial_links.h"

static void invert(fr_link link, int64_t count, double *predictors) {
    for (int64_t i = 0; link != FR_IDENTITY && i < count; i += LANES) {
        vec z = vload(predictors + i);
        switch (link) {
        case FR_LOG_LINK: z = vexp(z); break;
        case FR_LOGIT: z = logit_probability(z).p; break;
        case FR_PROBIT: z = probit_probability(z).p; break;
        case FR_CLOGLOG: z = -vexponentials(-vexp(z)).expm1; break;
        default: z = 1.0 / z;
        }
        vstore(predictors + i, z);
    }
}

const fr_link_kernels FR_KERNELS(fr_links) = {invert};
