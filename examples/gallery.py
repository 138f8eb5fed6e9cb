"""
Boundaries, curves and convergence
==================================

Three kinds of fit on raw data, side by side: the picture in the README.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import load_breast_cancer, load_diabetes, load_wine

import fastreg

figure, (left, middle, right) = plt.subplots(1, 3, figsize=(12, 3.8), layout="constrained")

wine = load_wine(as_frame=True)
X, y = wine.data[["flavanoids", "proline"]], wine.target_names[wine.target]
softmax = fastreg.LogisticRegression().fit(X, y)
print(f"wine: {softmax.score(X, y):.0%} right from two columns")
fastreg.plot.decision_boundary(softmax, X, y, ax=left).set_title("Softmax: wine")

X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
X, y = X[["s5"]], y.rename("progression")
local = fastreg.LocallyWeightedRegression().fit(X, y)
print(f"diabetes: bandwidth {local.tau_[0]:.2f}")
fastreg.plot.curve(local, X, y, ax=middle).set_title("Local regression: diabetes")

X, y = load_breast_cancer(return_X_y=True)
fits = [fastreg.LogisticRegression(solver=s).fit(X, y) for s in ("newton", "bfgs", "lbfgs", "dfp")]
print("breast cancer: iterations", {fit.solver: int(fit.n_iter_[0]) for fit in fits})
fastreg.plot.convergence(fits, ax=right).set_title("Solvers: breast cancer")

figure.savefig("gallery.png", dpi=90)
