"""scikit-learn's checks of the SGD estimators and the scaler."""

import pickle
import pickletools

import pytest
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.utils import estimator_checks as checks

from fastreg import FeatureScaler, SGDClassifier, SGDRegressor

MODELS = [SGDRegressor(), SGDRegressor("poisson"), SGDClassifier(), SGDClassifier("log_loss")]
SCALERS = [FeatureScaler(), FeatureScaler("range", with_mean=False), FeatureScaler("maxabs")]


def excused(model):
    if isinstance(model, FeatureScaler):
        return {}
    reason = "one step of twice the length is not two steps"
    return {f"check_sample_weight_equivalence_on_{k}_data": reason for k in ("dense", "sparse")}


@checks.parametrize_with_checks(MODELS + SCALERS, expected_failed_checks=excused)
def test_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("model", [SGDRegressor(), SGDClassifier(), FeatureScaler()], ids=repr)
def test_column_names_and_pickles(model):
    checks.check_dataframe_column_names_consistency(type(model).__name__, model)
    stored = pickle.dumps(clone(model).fit(*load_iris(return_X_y=True)))
    assert not [a for _, a, _ in pickletools.genops(stored) if str(a).startswith("fastreg.")]


def test_feature_names_out():
    checks.check_transformer_get_feature_names_out("FeatureScaler", FeatureScaler())
    checks.check_transformer_get_feature_names_out_pandas("FeatureScaler", FeatureScaler())
    checks.check_set_output_transform("FeatureScaler", FeatureScaler())
