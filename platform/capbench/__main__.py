from capbench.cli import main

main()
