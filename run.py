"""The `nidaug` command, run from a checkout."""

from nidaug.cli import main

if __name__ == "__main__":
    main()
