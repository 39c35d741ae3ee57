"""`zoo serve`: the models over HTTP. Nothing here imports torch, so an export is served without it."""
