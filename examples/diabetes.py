"""
Diagnostics and a lasso path
============================

Which measurements predict the progress of diabetes? A table, diagnostics and a lasso path.
"""

from sklearn.datasets import load_diabetes

import fastreg

X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
X["sex"] = X["sex"].astype(int).astype("category")
model = fastreg.LinearRegression().fit(X, y)
summary = model.summary(X, y, cov_type="HC3")
print(summary)
print("95% prediction interval for the first patient:", summary.predict_interval(X[:1])[0].round())
fastreg.plot.residuals(model, X, y)[0].figure.savefig("diabetes-residuals.png")

# %%
# A penalty treats all columns alike, so this uses the copy that is scaled to one unit.
X, y = load_diabetes(return_X_y=True, as_frame=True)
lasso = fastreg.LassoCV().fit(X, y)
print("The lasso keeps:", *lasso.term_names_[lasso.coef_ != 0])
fastreg.plot.path(lasso, X, y)[0].figure.savefig("diabetes-path.png")
