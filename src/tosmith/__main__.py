from tosmith.cli import main

main()
