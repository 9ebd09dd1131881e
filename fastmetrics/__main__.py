from fastmetrics.cli.main import main

main()
