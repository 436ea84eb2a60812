from spawnfs.cli import main

main()
