import sys


def main() -> None:
    try:
        from tosmith import cli
    except KeyboardInterrupt:  # too early for the command line's own handling
        sys.exit(130)
    cli.main()


if __name__ == "__main__":
    main()
