"""One training loop for every network, with its input pipeline. `vpjax.training.api` has what a custom task needs."""
