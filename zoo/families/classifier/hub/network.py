"""A Hub transformer with the sequence classification head that its makers trained."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from safetensors.torch import load_file
from torch import Tensor, nn

from zoo.errors import ZooError
from zoo.families.classifier.config import WindowedMetadata
from zoo.families.classifier.encoder.network import TransformerNetwork
from zoo.families.classifier.encoder.tokenizer import EncoderTokenizer
from zoo.hub import encoders
from zoo.hub.bert import Bert
from zoo.nn.layers import padding_mask


class HubSequenceClassifier(TransformerNetwork):
    def __init__(self, files: Mapping[str, Path], max_tokens: int, learned: WindowedMetadata) -> None:
        super().__init__()
        self.tokenizer, self._multi_label = EncoderTokenizer(files, max_tokens), learned.multi_label
        bert = encoders.load_bert(files)
        self.head = _bert_head(bert, files) if bert else None
        self.transformer: Any
        if self.head:
            self.transformer, labels = bert, self.head[-1].out_features
        else:
            theirs = encoders.build(files, "MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING")
            self.transformer, labels = theirs, theirs.config.num_labels
        self.limits = encoders.cpu_limits(self.transformer)
        if labels != len(learned.labels):
            raise ZooError("The manifest does not describe this model's labels.")

    def padded_logits(self, ids: Tensor, lengths: Tensor) -> Tensor:
        mask = padding_mask(lengths, ids.shape[1])
        if self.head:
            logits: Tensor = self.head(encoders.run_transformer(self.transformer, ids, mask)[0][:, 0])
        else:
            logits = encoders.outputs_of(self.transformer, ids, mask).logits
        return logits if self._multi_label else logits[:, 1:] - logits[:, :1]


def _bert_head(bert: Bert, files: Mapping[str, Path]) -> Any:
    """From the first token's state to the logits. None if the file has no head of BERT's kind."""
    weights = load_file(files[encoders.BASE])
    weight, bias = weights.get("classifier.weight"), weights.get("classifier.bias")
    if bert.config.model_type != "bert" or bert.pooler is None or weight is None or bias is None:
        return None
    if weight.shape != (*bias.shape, bert.config.hidden_size):
        return None
    output = nn.Linear(bert.config.hidden_size, len(bias))
    output.load_state_dict({"weight": weight, "bias": bias})
    return nn.Sequential(bert.pooler.dense, nn.Tanh(), output)
