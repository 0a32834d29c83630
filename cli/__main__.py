from beliefwax.cli.main import main

main()
