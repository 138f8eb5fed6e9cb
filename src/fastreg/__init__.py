"""Fast, accurate regression with scikit-learn's interface."""

from importlib.metadata import version as _version

from fastreg import plot, reference
from fastreg._engine.runtime import show_config
from fastreg._formula.formula import Formula
from fastreg._formula.regress import regress
from fastreg._inference.comparison import Comparison, compare
from fastreg._inference.hypotheses import Anova, HypothesisTest
from fastreg._inference.influence import Influence
from fastreg._inference.likelihood_ratio import lr_test
from fastreg._inference.margins import Margins
from fastreg._inference.summary import Summary
from fastreg._meta.glm_cv import GeneralizedLinearRegressorCV
from fastreg._meta.groups.model import GroupedModel
from fastreg._meta.lasso_cv import ElasticNetCV, LassoCV
from fastreg._meta.logistic_cv import LogisticRegressionCV
from fastreg._meta.multiclass.wrappers import (
    OneVsOneClassifier,
    OneVsRestClassifier,
    OutputCodeClassifier,
)
from fastreg._meta.ridge_cv import RidgeCV
from fastreg._models.glm import (
    GammaRegressor,
    GeneralizedLinearRegressor,
    PoissonRegressor,
    TweedieRegressor,
)
from fastreg._models.lasso import ElasticNet, Lasso
from fastreg._models.least_squares import LinearRegression, Ridge
from fastreg._models.local import LocallyWeightedRegression
from fastreg._models.logistic import LogisticRegression
from fastreg._models.ordinal import OrdinalRegression
from fastreg._models.path import RegularizationPath, regularization_path
from fastreg._models.polynomial import PolynomialRegression
from fastreg._models.ranks import RankEncoder
from fastreg._models.robust import HuberRegressor, QuantileRegressor
from fastreg._models.scaler import FeatureScaler
from fastreg._models.sgd import SGDClassifier, SGDRegressor
from fastreg._models.shares import BetaRegressor, DirichletRegressor
from fastreg._solvers.minimize import minimize
from fastreg._solvers.options import GradientDescent
from fastreg._verify import verify

__version__ = _version("fastreg-native")

__all__ = [
    "Anova",
    "BetaRegressor",
    "Comparison",
    "DirichletRegressor",
    "ElasticNet",
    "ElasticNetCV",
    "FeatureScaler",
    "Formula",
    "GammaRegressor",
    "GeneralizedLinearRegressor",
    "GeneralizedLinearRegressorCV",
    "GradientDescent",
    "GroupedModel",
    "HuberRegressor",
    "HypothesisTest",
    "Influence",
    "Lasso",
    "LassoCV",
    "LinearRegression",
    "LocallyWeightedRegression",
    "LogisticRegression",
    "LogisticRegressionCV",
    "Margins",
    "OneVsOneClassifier",
    "OneVsRestClassifier",
    "OrdinalRegression",
    "OutputCodeClassifier",
    "PoissonRegressor",
    "PolynomialRegression",
    "QuantileRegressor",
    "RankEncoder",
    "RegularizationPath",
    "Ridge",
    "RidgeCV",
    "SGDClassifier",
    "SGDRegressor",
    "Summary",
    "TweedieRegressor",
    "compare",
    "lr_test",
    "minimize",
    "plot",
    "reference",
    "regress",
    "regularization_path",
    "show_config",
    "verify",
]

# Pickles name a class by its module. This keeps them to public names, so files can move.
for _name in __all__:
    if isinstance(globals()[_name], type):
        globals()[_name].__module__ = __name__
