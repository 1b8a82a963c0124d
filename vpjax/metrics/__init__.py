"""Privacy and utility metrics, as functions of arrays and text."""
