from mbdcore.cli import main

main()
