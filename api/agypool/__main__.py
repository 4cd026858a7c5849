from agypool.cli import main

main()
