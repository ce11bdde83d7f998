from klusterlet.cli import main

main()
