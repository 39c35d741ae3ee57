"""What one request may ask for, and how many may wait. docs/serving.md states each of these."""

BODY_BYTES = 2**20
HEADER_BYTES = 2**16
# For a request's headers to arrive, and again for its body.
ARRIVAL_SECONDS = 30
TEXTS = 256
CHARACTERS = 100_000
# Generated for one text, and for all the texts of a request.
TOKENS, REQUEST_TOKENS = 512, 16_384
# Any other count, such as the number of neighbours.
COUNT = 100
# For each model. A language model answers one request at a time, so fewer may wait for it.
QUEUE, GENERATION_QUEUE, QUEUE_CHARACTERS = 1024, 64, 16_000_000
# Perspective's own limit.
COMMENT_BYTES = 20_480
# Longer than proxies and clients keep a connection, so that they close it first.
IDLE_SECONDS = 75
SHUTDOWN_SECONDS = 120
