from shieldcast.cli import main

main()
