"""`python -m cachelab`."""

from cachelab.cli.main import main

main()
