"""ULMFiT on one of our language models, blended with a linear model."""
