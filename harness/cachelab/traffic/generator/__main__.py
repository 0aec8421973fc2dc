"""The forker's process. Its standard input is a socket, on which it is asked for generators."""

import gc

gc.disable()  # imports leave little garbage, and collecting it takes a tenth of their time

import locust  # noqa: E402, F401  It patches the standard library, so it comes first.

# isort: split
from cachelab.traffic.generator.forking import serve_forks  # noqa: E402

gc.freeze()  # so that no collection pauses the load to walk Locust's imports
gc.enable()
serve_forks()
