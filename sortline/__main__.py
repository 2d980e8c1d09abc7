from sortline.cli import main

main()
