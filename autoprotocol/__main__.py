from autoprotocol.cli import main

main()
