"""The `thoraxnet` command, run from a checkout."""

from thoraxnet.common.commands.main import main

if __name__ == "__main__":
    main()
