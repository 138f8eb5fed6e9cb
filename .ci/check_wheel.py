"""Checks an installed wheel: it brings no OpenMP and gets along with scikit-learn's, and each extra
either works or is asked for by name."""

import importlib.metadata
import importlib.util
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


def check_files():
    assert Path(fastreg.__file__).resolve().is_relative_to(Path(sys.prefix).resolve())
    files = importlib.metadata.files("fastreg-native")
    binaries = [file for file in files if re.search(r"\.(so|dylib|dll|pyd)\b", file.name)]
    assert len(binaries) == 1, f"The wheel bundles other libraries: {binaries}"
    assert not re.search(rb"lib[gi]?omp|vcomp", binaries[0].read_binary()), "It links OpenMP."


def use_formula():
    summary = fastreg.regress("y ~ x", {"x": X[:, 0], "y": y}, "binomial")
    assert abs(summary.coef[1] - 1) < 0.1


def use_onnx():
    importlib.import_module("fastreg.onnx")
    assert importlib.import_module("skl2onnx").to_onnx(fit(), X[:1]).graph.node


def use_plot():
    assert fastreg.plot.convergence(fit()).lines


def check_extras():
    for extra, package, use in [
        ("formula", "formulaic", use_formula),
        ("onnx", "skl2onnx", use_onnx),
        ("plot", "matplotlib", use_plot),
    ]:
        try:
            use()
        except ImportError as error:
            assert importlib.util.find_spec(package) is None, error
            assert f"`{extra}` extra" in str(error) and package in str(error), error
            print(f"{extra}: {error}")
        else:
            print(f"{extra}: works")
    if importlib.util.find_spec("dask"):  # without it, there is no Dask input to refuse
        import dask.array as da

        on_blocks = fastreg.LogisticRegression().fit(da.from_array(X, (20_000, -1)), y)
        assert np.allclose(on_blocks.coef_, fit().coef_, atol=1e-6)
        print("dask: works")


def main():
    check_files()
    check_extras()
    fastreg.show_config()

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
