/* The quick way to fit one small group: its rows are copied into a panel that stays in cache, and
 * solved with none of the engine's safeguards. Each solver bounds its own error instead, and
 * returns false, leaving the group to the engine, unless that bound meets the engine's accuracy.
 * The caller owns all memory. */
#ifndef FR_GROUPS_PANEL_H
#define FR_GROUPS_PANEL_H

#include "design/design.h"
#include "loss/loss.h"

enum { FR_PANEL_WIDTH = 64 }; /* the most unknowns, the intercept included */

typedef struct {
    int64_t rows, width, targets;
    /* width + 2 columns, fr_leading(rows) apart: ones, X, and two to work in. */
    double *columns;
    /* For each row, padded with zeros. `offset` may be NULL. Several targets are rows x targets,
     * with no padding. */
    double *y, *weight, *offset;
    bool weighted; /* false if every row's weight is 1 */
    double total;  /* of the weights; positive */
    bool intercept;
    double alpha;    /* against the weighted sum of the loss */
    double rounding; /* the relative error that the values of X may carry */
    double *matrix;  /* room for FR_PANEL_WIDTH rows of as many doubles */
} fr_panel;

typedef struct {
    /* Copies X from a stored dense design. Any index must be followed by `more` valid entries,
     * which are the rows that will be wanted next. */
    void (*load)(const fr_panel *panel, const fr_design *x, int64_t more);
    /* Both overwrite the columns, and give `width` coefficients a target, the intercept first. */
    bool (*least_squares)(const fr_panel *panel, double *coef);
    /* For a loss with one output. `iterations` holds the limit, and then the count. */
    bool (*newton)(const fr_panel *panel, fr_family family, double *coef, int64_t *iterations);
} fr_panel_kernels;

FR_DECLARE_KERNELS(fr_panel_kernels, fr_panels)

#endif
