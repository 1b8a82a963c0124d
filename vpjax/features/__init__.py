"""Signal processing in JAX: STFT, mel and filter-bank features, F0 and the McAdams transform."""
