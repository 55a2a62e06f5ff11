context:
  audio:  {type: int16, shape: [null, 160], decode: raw}  # 16 kHz PCM, as frames of 10 ms.
  sounds: {type: int64, shape: [null]}                    # Which of the four tones are heard.
