"""Fast, accurate regression with scikit-learn's interface."""

from importlib.metadata import version as _version

from fastreg._runtime import show_config

__version__ = _version("fastreg-native")

__all__ = [
    "show_config",
]

# Pickles name a class by its module. This keeps them to public names, so files can move.
for _name in __all__:
    if isinstance(globals()[_name], type):
        globals()[_name].__module__ = __name__
