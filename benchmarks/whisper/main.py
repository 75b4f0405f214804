"""Transcribe synthetic audio with a pretrained Whisper model: seconds of audio in a second.

The sound is not speech, so each clip is decoded to a fixed number of tokens. Its spectrogram is
computed before timing starts.
"""

import argparse
import copy
from collections.abc import Callable

import numpy as np
import torch
from giving import give
from torchkit.device import sized, this_device
from torchkit.pretrained import check_greedy, decode, model_folder
from torchkit.timing import argument_parser, measure
from transformers import WhisperFeatureExtractor, WhisperForConditionalGeneration

CLIP_S = 30
SAMPLING_HZ = 16_000


def parse_arguments() -> argparse.Namespace:
    parser = argument_parser(__doc__, seconds=30)
    parser.add_argument(
        "--model", required=True, help="a name on the model hub, or an absolute path"
    )
    parser.add_argument("--batch-size", type=int, help="the default fits the device")
    parser.add_argument("--new-tokens", type=int, default=96, help="about 30 s of English")
    return parser.parse_args()


def synthetic_clip(generator: np.random.Generator) -> np.ndarray:
    """A voice-like buzz whose pitch changes five times a second."""
    pitch = np.repeat(generator.uniform(90, 250, 5 * CLIP_S), SAMPLING_HZ // 5)
    return (np.cumsum(pitch / SAMPLING_HZ) % 1 - 0.5).astype("float32") / 4


def decoder_of(
    model: WhisperForConditionalGeneration, features: torch.Tensor
) -> Callable[..., object]:
    encoded = model.get_encoder()(features)
    return lambda tokens, **options: model(
        encoder_outputs=encoded, decoder_input_ids=tokens, **options
    )


def main(device: torch.device) -> None:
    args = parse_arguments()
    size = args.batch_size or sized(device, cpu=1, gpu=64)
    dtype = torch.float16 if device.type == "cuda" else torch.float32
    give(sizes={"batch": size, "precision": str(dtype).removeprefix("torch.")})
    folder, generator = model_folder(args.model), np.random.default_rng(0)
    reference = WhisperForConditionalGeneration.from_pretrained(folder, dtype=torch.float32).eval()
    model = copy.deepcopy(reference).to(device, dtype)
    clips = [synthetic_clip(generator) for _ in range(size)]
    extractor = WhisperFeatureExtractor.from_pretrained(folder)
    features = extractor(clips, sampling_rate=SAMPLING_HZ, return_tensors="pt").input_features
    on_device = features.to(device, dtype)
    prompt = torch.full((size, 1), model.config.decoder_start_token_id, device=device)
    transcripts = []

    def transcribe() -> None:
        transcripts[:] = [decode(decoder_of(model, on_device), prompt, args.new_tokens)[0]]

    measure(transcribe, size * CLIP_S, "audio-s/s", args.seconds, device)
    check_greedy(decoder_of(reference, features[:1]), prompt, transcripts[0])


if __name__ == "__main__":
    with this_device() as chosen, torch.inference_mode():
        main(chosen)
