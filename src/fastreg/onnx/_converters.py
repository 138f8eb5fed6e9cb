"""What skl2onnx needs of each kind of estimator: the types of its outputs, and their nodes."""

from collections.abc import Callable
from typing import Any, ClassVar, NoReturn

import numpy as np
from skl2onnx.common.data_types import Int64TensorType, StringTensorType

import fastreg
from fastreg._data.encoding import rank_rule
from fastreg._data.vectors import Array
from fastreg.onnx import _columns, _links
from fastreg.onnx._graph import Graph, float_type


def _linear_predictor(graph: Graph, model: Any, inputs: list[Any]) -> str:
    coef = model._stacked()
    return graph.node("Add", _columns.terms(graph, model, inputs, coef[:, 1:].T), coef[:, 0])


class Converter:
    """The base, for an estimator whose output is one matrix."""

    options: ClassVar[dict[str, list[Any]] | None] = None
    parse: Callable[..., list[Any]] | None = None  # skl2onnx's own will do

    def width(self, model: Any) -> int:
        """The number of columns in the output."""
        raise NotImplementedError

    def compute(self, graph: Graph, model: Any, inputs: list[Any], options: dict[str, Any]) -> str:
        raise NotImplementedError

    def declare_outputs(self, operator: Any) -> None:
        model = operator.raw_operator
        model._require_fitted()
        operator.outputs[0].type = float_type(operator.inputs, self.width(model))

    def convert(self, scope: Any, operator: Any, container: Any) -> None:
        graph, model = Graph(scope, container), operator.raw_operator
        options = container.get_options(model) if self.options else {}
        graph.write(self.compute(graph, model, operator.inputs, options), operator.outputs[0])


class Regressor(Converter):
    def __init__(self, mean: Callable[[Graph, str], str]) -> None:
        self.mean = mean

    def width(self, model: Any) -> int:
        return len(model._stacked())

    def compute(self, graph: Graph, model: Any, inputs: list[Any], options: dict[str, Any]) -> str:
        return self.mean(graph, _linear_predictor(graph, model, inputs))


class GeneralizedLinear(Converter):
    options: ClassVar = {"offset": [0]}

    def width(self, model: Any) -> int:
        return 1

    def compute(self, graph: Graph, model: Any, inputs: list[Any], options: dict[str, Any]) -> str:
        is_a_column = "offset" in list(getattr(model, "feature_names_in_", []))
        offsets = [one for one in inputs if one.raw_name == "offset" and not is_a_column]
        if getattr(model, "requires_offset_", False) and not offsets and "offset" not in options:
            raise ValueError(
                f"This {type(model).__name__} was fitted with an offset. Add an input named "
                '"offset", or pass options={id(model): {"offset": 0}} for rates per unit of '
                "exposure. Only the second works for a later step of a pipeline."
            )
        z = _linear_predictor(graph, model, [one for one in inputs if one not in offsets])
        for offset in offsets:
            z = graph.node("Add", z, graph.as_float64(_columns.as_matrix(graph, offset)))
        return _links.INVERSE_LINKS[model._fitted_family().link](graph, z)


class Classifier(Converter):
    """Gives a label and a column for each class. skl2onnx adds the dictionaries of "zipmap"."""

    options: ClassVar = {
        "zipmap": [True, False, "columns"],
        "nocl": [True, False],
        "output_class_labels": [False, True],
        "raw_scores": [True, False],
    }

    def probabilities(self, graph: Graph, model: Any, z: str) -> str:
        """From a column of z for each class. With two classes those are -z and z."""
        return (_links.logistic if len(model.classes_) == 2 else _links.softmax)(graph, z)

    def declare_outputs(self, operator: Any) -> None:
        model, (label, probabilities) = operator.raw_operator, operator.outputs
        model._require_fitted()
        classes = _labels(model, operator.scope_inst.get_options(model))
        label_type = StringTensorType if classes.dtype == object else Int64TensorType
        label.type = label_type([operator.inputs[0].get_first_dimension()])
        probabilities.type = float_type(operator.inputs, len(classes))

    def convert(self, scope: Any, operator: Any, container: Any) -> None:
        graph, model = Graph(scope, container), operator.raw_operator
        options = container.get_options(model)
        z = _linear_predictor(graph, model, operator.inputs)
        if len(model.classes_) == 2:
            z = graph.node("Mul", z, np.array([-1.0, 1.0]))
        best = graph.node("ArgMax", z, axis=1, keepdims=0)
        graph.write(graph.node("Gather", _labels(model, options), best), operator.outputs[0])
        raw = options.get("raw_scores") or not hasattr(model, "predict_proba")
        graph.write(z if raw else self.probabilities(graph, model, z), operator.outputs[1])


def _labels(model: Any, options: dict[str, Any]) -> Array:
    """`classes_` as text or as int64, which are the types that skl2onnx allows a label."""
    classes = model._labels()
    if options.get("nocl"):
        return np.arange(len(classes), dtype=np.int64)
    labels = classes.tolist()
    if all(isinstance(label, str) for label in labels):
        return np.array(labels, object)
    if classes.dtype.kind not in "mM" and all(
        isinstance(label, int | float) and label == int(label) for label in labels
    ):
        return np.array(labels, np.int64)
    raise ValueError(
        f"Labels in ONNX are text or integers, and this model's are like {classes[0]!r}. Pass "
        'options={id(model): {"nocl": True}} to get their positions in classes_.'
    )


class OneVsRest(Classifier):
    def probabilities(self, graph: Graph, model: Any, z: str) -> str:
        if model.loss == "modified_huber":
            return _links.huber_probabilities(graph, z, len(model.classes_))
        return _links.softmax(graph, _links.log_logistic(graph, z))


class Ordinal(Classifier):
    options: ClassVar = {k: v for k, v in Classifier.options.items() if k != "raw_scores"}

    def convert(self, scope: Any, operator: Any, container: Any) -> None:
        graph, model = Graph(scope, container), operator.raw_operator
        slopes, thresholds = model._parameters(len(model.term_names_))
        z = _columns.terms(graph, model, operator.inputs, slopes[:, None])
        cumulative = _links.INVERSE_LINKS[model.link_](graph, graph.node("Sub", thresholds, z))
        # Each class is the difference of two of those, and the last is 1 less one of them.
        same = np.eye(len(thresholds) + 1)
        differences = graph.node("MatMul", cumulative, same[:-1] - same[1:])
        probabilities = graph.node("Add", differences, same[-1])
        best = graph.node("ArgMax", probabilities, axis=1, keepdims=0)
        labels = _labels(model, container.get_options(model))
        graph.write(graph.node("Gather", labels, best), operator.outputs[0])
        graph.write(probabilities, operator.outputs[1])


class Scaler(Converter):
    def width(self, model: Any) -> int:
        return len(model.term_names_)

    def compute(self, graph: Graph, model: Any, inputs: list[Any], options: dict[str, Any]) -> str:
        offset, scale = (model._per_column(a, self.width(model)) for a in ("offset_", "scale_"))
        centred = graph.node("Sub", _columns.terms(graph, model, inputs), offset)
        return graph.node("Div", centred, scale)


class Ranks(Converter):
    """Gives one matrix or, where text passes through, an output for each column."""

    def parse(
        self, scope: Any, model: Any, inputs: list[Any], custom_parsers: Any = None
    ) -> list[Any]:
        model._require_fitted()
        operator = scope.declare_local_operator("FastregRankEncoder", model)
        operator.inputs = inputs = _columns.in_fitted_order(model, inputs)
        keeps_text = len(inputs) > 1 and any(
            isinstance(one.type, StringTensorType) and j not in model.categories_
            for j, one in enumerate(inputs)
        )
        types = [float_type(inputs, model.n_features_in_)]
        if keeps_text:
            types = [
                one.type if j not in model.categories_ else float_type(inputs, 1)
                for j, one in enumerate(inputs)
            ]
        operator.outputs.extend([scope.declare_local_variable("ranked", one) for one in types])
        return list(operator.outputs)

    def declare_outputs(self, operator: Any) -> None:
        """`parse` has done so."""

    def convert(self, scope: Any, operator: Any, container: Any) -> None:
        graph, model = Graph(scope, container), operator.raw_operator
        names, parts = model.get_feature_names_out(), []
        for j, column in enumerate(_columns.read_columns(graph, model, operator.inputs)):
            if levels := model.categories_.get(j):
                ranks = np.arange(len(levels), dtype=np.float64)[:, None]
                parts.append(_columns.look_up(graph, column, rank_rule(names[j], levels), ranks))
            elif len(operator.outputs) == 1:
                parts.append(_columns.numbers(graph, column, names[j]))
            else:
                parts.append(column.tensor)
        if len(operator.outputs) == 1:
            parts = [graph.side_by_side(parts)]
        for part, output in zip(parts, operator.outputs, strict=True):
            graph.write(part, output)


class Refusal(Converter):
    def __init__(self, reason: str) -> None:
        self.reason = reason

    def parse(
        self, scope: Any, model: Any, inputs: list[Any], custom_parsers: Any = None
    ) -> NoReturn:
        raise NotImplementedError(f"{type(model).__name__} has no ONNX form: {self.reason}")


_LINEAR = Regressor(_links.INVERSE_LINKS["identity"])
_WRAPPER = Refusal(
    "it decodes the answers of several binary models. LogisticRegression and SGDClassifier take "
    "any number of classes, and can be exported."
)

CONVERTERS: dict[type, Converter] = {
    fastreg.LinearRegression: _LINEAR,
    fastreg.Ridge: _LINEAR,
    fastreg.RidgeCV: _LINEAR,
    fastreg.Lasso: _LINEAR,
    fastreg.LassoCV: _LINEAR,
    fastreg.ElasticNet: _LINEAR,
    fastreg.ElasticNetCV: _LINEAR,
    fastreg.SGDRegressor: _LINEAR,
    fastreg.QuantileRegressor: _LINEAR,
    fastreg.HuberRegressor: _LINEAR,
    fastreg.BetaRegressor: Regressor(_links.logistic),
    fastreg.DirichletRegressor: Regressor(_links.softmax),
    fastreg.GeneralizedLinearRegressor: GeneralizedLinear(),
    fastreg.GeneralizedLinearRegressorCV: GeneralizedLinear(),
    fastreg.PoissonRegressor: GeneralizedLinear(),
    fastreg.GammaRegressor: GeneralizedLinear(),
    fastreg.TweedieRegressor: GeneralizedLinear(),
    fastreg.LogisticRegression: Classifier(),
    fastreg.LogisticRegressionCV: Classifier(),
    fastreg.OrdinalRegression: Ordinal(),
    fastreg.SGDClassifier: OneVsRest(),
    fastreg.FeatureScaler: Scaler(),
    fastreg.RankEncoder: Ranks(),
    fastreg.OneVsRestClassifier: _WRAPPER,
    fastreg.OneVsOneClassifier: _WRAPPER,
    fastreg.OutputCodeClassifier: _WRAPPER,
    fastreg.PolynomialRegression: Refusal(
        "it predicts in a basis of orthogonal polynomials that it learned. Fit and export a "
        "pipeline of FeatureScaler(), PolynomialFeatures(degree, include_bias=False) and "
        "LinearRegression() instead."
    ),
    fastreg.LocallyWeightedRegression: Refusal(
        "each prediction is a new fit to the training rows. Serve it from Python."
    ),
    fastreg.GroupedModel: Refusal(
        "it needs each row's group beside X. Export model.estimator_for(key) for each group."
    ),
    fastreg.Summary: Refusal(
        "a formula is Python code. Fit an estimator to the columns themselves, and export that."
    ),
}
