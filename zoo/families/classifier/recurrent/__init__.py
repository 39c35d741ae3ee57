"""A BiLSTM and BiGRU over pretrained embeddings."""
