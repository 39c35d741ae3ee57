"""Data sources, readers, splits and tokenizers."""
