"""Estimators made of many fits: cross-validation, many classes and groups."""
