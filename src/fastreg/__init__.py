"""Fast, accurate regression with scikit-learn's interface."""

from importlib.metadata import version as _version

from fastreg import plot, reference
from fastreg._glm import (
    GammaRegressor,
    GeneralizedLinearRegressor,
    PoissonRegressor,
    TweedieRegressor,
)
from fastreg._groups import GroupedModel
from fastreg._lasso import ElasticNet, Lasso
from fastreg._lasso_cv import ElasticNetCV, LassoCV
from fastreg._least_squares import LinearRegression, Ridge
from fastreg._local import LocallyWeightedRegression
from fastreg._logistic import LogisticRegression
from fastreg._logistic_cv import LogisticRegressionCV
from fastreg._minimize import minimize
from fastreg._multiclass import OneVsOneClassifier, OneVsRestClassifier, OutputCodeClassifier
from fastreg._polynomial import PolynomialRegression
from fastreg._ridge_cv import RidgeCV
from fastreg._runtime import show_config
from fastreg._scaler import FeatureScaler
from fastreg._search import GradientDescent
from fastreg._sgd import SGDClassifier, SGDRegressor
from fastreg._shares import BetaRegressor, DirichletRegressor
from fastreg._summary import Summary
from fastreg._verify import verify

__version__ = _version("fastreg-native")

__all__ = [
    "BetaRegressor",
    "DirichletRegressor",
    "ElasticNet",
    "ElasticNetCV",
    "FeatureScaler",
    "GammaRegressor",
    "GeneralizedLinearRegressor",
    "GradientDescent",
    "GroupedModel",
    "Lasso",
    "LassoCV",
    "LinearRegression",
    "LocallyWeightedRegression",
    "LogisticRegression",
    "LogisticRegressionCV",
    "OneVsOneClassifier",
    "OneVsRestClassifier",
    "OutputCodeClassifier",
    "PoissonRegressor",
    "PolynomialRegression",
    "Ridge",
    "RidgeCV",
    "SGDClassifier",
    "SGDRegressor",
    "Summary",
    "TweedieRegressor",
    "minimize",
    "plot",
    "reference",
    "show_config",
    "verify",
]

# Pickles name a class by its module. This keeps them to public names, so files can move.
for _name in __all__:
    if isinstance(globals()[_name], type):
        globals()[_name].__module__ = __name__
