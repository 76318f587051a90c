from wryme_actors.cli import main

main()
