"""The decoders by name, and which of them `auto` stands for."""

from typing import Literal, get_args

DecoderChoice = Literal["auto", "tensorflow"]
DECODER_CHOICES: tuple[DecoderChoice, ...] = get_args(DecoderChoice)


def choose_decoder(name: str = "auto") -> str:
    return "tensorflow"


def faster_decoder_hint() -> str | None:
    return None
