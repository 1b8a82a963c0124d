"""Speaker encoders, and the cosine and PLDA scoring of their embeddings."""
