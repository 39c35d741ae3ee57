"""`python -m zoo`, which is how torchrun starts the command."""

from zoo.cli import main

main()
