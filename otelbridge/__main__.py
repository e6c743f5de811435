from otelbridge.cli import main

main(prog_name="otelbridge")
