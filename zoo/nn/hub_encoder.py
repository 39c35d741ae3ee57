"""A pretrained text encoder from the Hub, at a fixed commit."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from zoo.errors import ZooError, import_extra
from zoo.nn.devices import choose_device, has_fast_bfloat16
from zoo.store.remote import fetch_files
from zoo.texts import chunks

# Data only: no pickled weights, and none of the repository's code.
FILES = (
    "config.json",
    "model.safetensors",
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "vocab.txt",
)
BATCH, MAX_TOKENS = 256, 128


@contextmanager
def quiet_transformers() -> Iterator[Any]:
    """The transformers package, without its progress bars and its notes on weights that are left unused."""
    transformers = import_extra("transformers", "encoders")
    logging = transformers.logging
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield transformers
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()


class HubEncoder:
    def __init__(self, repository: str, commit: str, device: str | None) -> None:
        import_extra("transformers", "encoders")
        self.device = choose_device(device)
        folder = fetch_files(repository, commit, FILES, "model")[1][0].parent
        try:
            with quiet_transformers() as transformers:
                self.tokenizer = transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
                self.network = transformers.AutoModel.from_pretrained(
                    folder, trust_remote_code=False, use_safetensors=True
                )
        except (OSError, ValueError) as error:
            raise ZooError(
                f"{repository} is not an encoder with safetensors weights that transformers knows: {error}"
            ) from error
        self.network.to(self.device).eval()

    @torch.no_grad()
    def embed(self, texts: Sequence[str]) -> np.ndarray:
        """The mean of each text's token states, [texts, width]. Texts of like length go together."""
        ids = self.tokenizer(list(texts), truncation=True, max_length=MAX_TOKENS)["input_ids"]
        vectors = np.zeros((len(texts), self.network.config.hidden_size), np.float32)
        for rows in chunks(sorted(range(len(ids)), key=lambda row: len(ids[row])), BATCH):
            batch = self.tokenizer.pad({"input_ids": [ids[row] for row in rows]}, return_tensors="pt").to(self.device)
            mask = batch["attention_mask"][:, :, None]
            with torch.autocast(self.device.type, torch.bfloat16, enabled=has_fast_bfloat16(self.device)):
                states = self.network(**batch).last_hidden_state
            vectors[rows] = ((states.float() * mask).sum(dim=1) / mask.sum(dim=1)).cpu().numpy()
        return vectors
