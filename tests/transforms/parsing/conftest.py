from tests.decoders import decoder  # noqa: F401
