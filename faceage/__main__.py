"""`python -m faceage`, the same as the `faceage` command."""

from faceage.cli import main

main()
