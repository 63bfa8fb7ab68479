"""Sentence vectors from a public model, which is downloaded once and is no part of the project."""

import numpy as np
import onnxruntime
import pyarrow as pa
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

MODEL = "Xenova/all-MiniLM-L6-v2"


def embedded(texts):
    """The mean-pooled, normalised vector of each text, as an Arrow column."""
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    tokenizer.enable_padding()
    session = onnxruntime.InferenceSession(hf_hub_download(MODEL, "onnx/model_quantized.onnx"))
    parts = []
    for first in range(0, len(texts), 32):
        batch = tokenizer.encode_batch(texts[first : first + 32])
        ids, mask = (
            np.array([getattr(one, key) for one in batch]) for key in ("ids", "attention_mask")
        )
        feed = {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids}
        parts.append((session.run(None, feed)[0] * mask[..., None]).sum(1))
    vectors = np.vstack(parts).astype(np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    return pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])
