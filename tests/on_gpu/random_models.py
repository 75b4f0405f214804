"""Writes GPT-2 and Whisper base with random weights, and prints each benchmark's folder."""

import json
import sys
from pathlib import Path

import torch
import transformers

torch.manual_seed(0)
gpt2, whisper = Path(sys.argv[1], "gpt2"), Path(sys.argv[1], "whisper-base")
transformers.GPT2LMHeadModel(transformers.GPT2Config()).save_pretrained(gpt2)
base = transformers.WhisperConfig(
    d_model=512,
    encoder_layers=6,
    decoder_layers=6,
    encoder_attention_heads=8,
    decoder_attention_heads=8,
    encoder_ffn_dim=2048,
    decoder_ffn_dim=2048,
)
transformers.WhisperForConditionalGeneration(base).save_pretrained(whisper)
transformers.WhisperFeatureExtractor().save_pretrained(whisper)
print(json.dumps({"gpt2-generate": str(gpt2), "whisper": str(whisper)}))
