"""A synthetic folder of JPEG files, at the size of typical ImageNet photographs.

Each class has its own colour under blotches and grain, so a model can learn the labels.
"""

import os
from pathlib import Path

import numpy as np
import torch
from PIL import Image

COUNT = 2048
SIDE = 224
CLASS_COLOURS = torch.cartesian_prod(*[torch.tensor([80.0, 175.0])] * 3)


def folder() -> Path:
    return Path(os.environ["BENCHBASE_DIR_DATA"], "synthetic-images")


def write_images() -> None:
    if (folder() / "complete").exists():
        return
    folder().mkdir(parents=True, exist_ok=True)
    generator = np.random.default_rng(0)
    grain = generator.normal(0, 10, (750, 1000, 3)).astype("int16")
    for index in range(COUNT):
        colour = CLASS_COLOURS[index % len(CLASS_COLOURS)].numpy()
        coarse = (colour + generator.normal(0, 25, (12, 16, 3))).clip(0, 255).astype("uint8")
        blotches = np.asarray(Image.fromarray(coarse).resize((500, 375), Image.Resampling.BILINEAR))
        top, left = generator.integers(0, 375, 2)
        pixels = (blotches + grain[top : top + 375, left : left + 500]).clip(0, 255).astype("uint8")
        Image.fromarray(pixels).save(folder() / f"{index}.jpg", quality=90)
    (folder() / "complete").touch()


class Images(torch.utils.data.Dataset):
    """Decodes, crops at random and resizes, as ImageNet training does."""

    def __len__(self) -> int:
        return COUNT

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        with Image.open(folder() / f"{index}.jpg") as image:
            side = int(torch.randint(SIDE, image.height + 1, ()))
            left, top = (int(torch.randint(extent - side + 1, ())) for extent in image.size)
            box = (left, top, left + side, top + side)
            pixels = np.array(image.resize((SIDE, SIDE), Image.Resampling.BILINEAR, box))
        return torch.from_numpy(pixels).permute(2, 0, 1), index % len(CLASS_COLOURS)
