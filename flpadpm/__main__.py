from flpadpm.cli import main

main()
