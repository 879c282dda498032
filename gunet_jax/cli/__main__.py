import sys

from gunet_jax.cli.main import main

sys.exit(main())
