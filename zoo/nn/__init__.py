"""Layers and encoders that families share."""
