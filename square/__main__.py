from square.cli import main

main()
