from institution_node.cli import main

main()
