"""Checks an installed wheel: it brings its own OpenMP with its licence, and gets along with
scikit-learn's."""

import importlib.metadata
import multiprocessing
import re
import sys
from pathlib import Path

import numpy as np
import threadpoolctl
from sklearn.ensemble import HistGradientBoostingClassifier

import fastreg
from fastreg._engine.runtime import count_threads

rng = np.random.default_rng(0)
X = rng.normal(size=(50_000, 10))
y = X[:, 0] + rng.logistic(size=len(X)) > 0


def fit():
    return fastreg.LogisticRegression().fit(X, y)


def check_licences():
    names = {file.name for file in importlib.metadata.files("fastreg-native")}
    bundled = [
        found[1] for name in names if (found := re.match(r"(lib[a-z]+).*\.(so|dylib|dll)", name))
    ]
    assert bundled or sys.platform != "linux"
    for library in bundled:
        assert f"{library}.txt" in names, f"The wheel bundles {library} without its licence."


def main():
    check_licences()
    fastreg.show_config()
    openmp = threadpoolctl.ThreadpoolController().select(user_api="openmp").info()
    assert openmp
    for path in [fastreg.__file__, *(library["filepath"] for library in openmp)]:
        assert Path(path).resolve().is_relative_to(Path(sys.prefix).resolve()), path

    model = fit()
    assert fastreg.verify(model, X, y)
    HistGradientBoostingClassifier(max_iter=3).fit(X, y)  # starts scikit-learn's threads
    assert np.array_equal(fit().coef_, model.coef_)

    with threadpoolctl.threadpool_limits(1):
        assert count_threads(None) == 1
    if sys.platform == "linux":
        with multiprocessing.get_context("fork").Pool(1) as pool:
            assert np.array_equal(pool.apply_async(fit).get(timeout=60).coef_, model.coef_)


if __name__ == "__main__":
    main()
