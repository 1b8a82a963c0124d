"""Voice conversion: content features and a speaker embedding to log-mel frames."""
