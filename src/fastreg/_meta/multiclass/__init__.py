"""Many classes from binary classifiers."""
