"""One file for each experiment. Installed as `gunet_jax.configs`."""
