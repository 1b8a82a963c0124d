"""The driver that runs every system, and the transforms that it drives."""
