"""Where the `zoo` command starts. torchrun starts it as `python -m zoo`."""

import atexit
import gc
import sys

from zoo.errors import ZooError, expected_failures


def main() -> None:
    # Python's last garbage collection frees nothing that the system would not, and takes 0.3 s once torch is loaded.
    atexit.register(gc.freeze)
    # A deployment may lack even the library that reads the command line.
    try:
        with expected_failures():
            from zoo import cli
    except ZooError as error:
        sys.exit(f"zoo: {error}")
    cli.main()


if __name__ == "__main__":
    main()
