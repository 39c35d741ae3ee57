"""Classifiers on a transformer from the Hub."""
