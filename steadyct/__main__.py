"""`python -m steadyct` is the steadyct command."""

from steadyct.cli.main import main

if __name__ == "__main__":
    main()
