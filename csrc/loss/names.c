/* The list of losses. A new one is a file in this folder and two lines here. */
#include "loss/loss.h"

#include <string.h>

FR_DECLARE_KERNELS(fr_loss, fr_bernoulli_loss)
FR_DECLARE_KERNELS(fr_loss, fr_binomial_loss)
FR_DECLARE_KERNELS(fr_loss, fr_dirichlet_loss)
FR_DECLARE_KERNELS(fr_loss, fr_gamma_loss)
FR_DECLARE_KERNELS(fr_loss, fr_gaussian_loss)
FR_DECLARE_KERNELS(fr_loss, fr_inverse_gaussian_loss)
FR_DECLARE_KERNELS(fr_loss, fr_negative_binomial_loss)
FR_DECLARE_KERNELS(fr_loss, fr_poisson_loss)
FR_DECLARE_KERNELS(fr_loss, fr_tweedie_loss)

static const struct {
    const char *name;
    const fr_loss *(*get)(void);
} LOSSES[] = {
    {"squared", fr_squared_loss},
    {"logistic", fr_logistic_loss},
    {"softmax", fr_softmax_loss},
    {"bernoulli", fr_bernoulli_loss},
    {"binomial", fr_binomial_loss},
    {"dirichlet", fr_dirichlet_loss},
    {"gamma", fr_gamma_loss},
    {"gaussian", fr_gaussian_loss},
    {"inverse_gaussian", fr_inverse_gaussian_loss},
    {"negative_binomial", fr_negative_binomial_loss},
    {"poisson", fr_poisson_loss},
    {"tweedie", fr_tweedie_loss},
};

const fr_loss *fr_loss_named(const char *name) {
    for (size_t i = 0; i < sizeof LOSSES / sizeof *LOSSES; i++) {
        if (!strcmp(name, LOSSES[i].name)) return LOSSES[i].get();
    }
    return NULL;
}

const char *fr_loss_name(const fr_loss *loss) {
    size_t i = 0;
    while (LOSSES[i].get()->evaluate != loss->evaluate) i++;
    return LOSSES[i].name;
}
