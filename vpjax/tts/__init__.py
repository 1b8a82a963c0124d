"""Text-to-speech (TTS) models, and the splitting of words into the phrases that they speak."""
