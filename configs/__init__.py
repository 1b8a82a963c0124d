"""The bundled configs, installed as `vpjax.configs`."""
