from eigentrim.cli import main

main()
