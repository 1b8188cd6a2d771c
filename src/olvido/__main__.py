from olvido.cli import main

main()
