"""The two ways to use fastreg, on the data sets that come with scikit-learn.

First, scikit-learn's estimators and fastreg's are fitted at their defaults to unscaled data. "Above
optimum" is how far each fit's objective is from the NumPy reference's, relatively. Then a formula
gives a table.
"""

import time
import warnings

from sklearn import datasets, linear_model
from sklearn.base import clone

import fastreg

CASES = [
    ("diabetes", "LinearRegression", datasets.load_diabetes(return_X_y=True, scaled=False)),
    ("diabetes", "Ridge", datasets.load_diabetes(return_X_y=True, scaled=False)),
    ("breast cancer", "LogisticRegression", datasets.load_breast_cancer(return_X_y=True)),
    ("wine", "LogisticRegression", datasets.load_wine(return_X_y=True)),
    ("iris", "LogisticRegression", datasets.load_iris(return_X_y=True)),
]


def best_time(model, X, y):
    times = []
    for _ in range(5):
        start = time.perf_counter()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # scikit-learn does not converge on some of these
            model.fit(X, y)
        times.append(time.perf_counter() - start)
    return min(times)


fastreg.show_config()

print("\n1. Change the import, from sklearn.linear_model to fastreg\n")
print(f"{'data':15}{'model':20}{'library':14}{'time':>10}{'score':>8}{'above optimum':>15}")
for data, name, (X, y) in CASES:
    ours = getattr(fastreg, name)()
    for library, model in ("fastreg", ours), ("scikit-learn", getattr(linear_model, name)()):
        seconds = best_time(model, X, y)
        judged = clone(ours).fit(X, y)
        judged.coef_, judged.intercept_ = model.coef_, model.intercept_
        gap = max(fastreg.verify(judged, X, y).gap, 0)
        figures = f"{seconds * 1e3:7.2f} ms{model.score(X, y):8.3f}{gap:15.0e}"
        print(f"{data:15}{name:20}{library:14}{figures}")

formula = "target ~ bmi + bp + C(sex)"
print(f'\n2. Write a formula: fastreg.regress("{formula}", patients)\n')
patients = datasets.load_diabetes(as_frame=True, scaled=False).frame
print(fastreg.regress(formula, patients))
