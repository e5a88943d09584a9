from hybridray.cli import main

main()
