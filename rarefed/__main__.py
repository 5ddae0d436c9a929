from rarefed.cli import main

main()
