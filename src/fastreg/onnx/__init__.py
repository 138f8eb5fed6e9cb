"""Export to ONNX. Importing this module teaches skl2onnx to convert fastreg's estimators."""

try:
    import skl2onnx
except ModuleNotFoundError as error:
    if error.name != "skl2onnx":
        raise
    raise ImportError(
        "fastreg.onnx needs skl2onnx, which fastreg's `onnx` extra installs: pip install skl2onnx"
    ) from None

from fastreg.onnx._converters import CONVERTERS

for _estimator, _converter in CONVERTERS.items():
    skl2onnx.update_registered_converter(
        _estimator,
        f"Fastreg{_estimator.__name__}",
        _converter.declare_outputs,
        _converter.convert,
        parser=_converter.parse,
        options=_converter.options,
    )
