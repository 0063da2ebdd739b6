from flight_recorder_processor.cli.main import main

main()
