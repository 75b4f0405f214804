from main import parse_arguments
from torchkit.pretrained import fetch

fetch(parse_arguments().model)
