"""The loader of YAML configs, and the schemas of the systems."""
