"""Artifacts, the catalogue and cards; the only package that calls the Hub."""
