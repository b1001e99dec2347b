"""Each file here adds its commands to the command line, through `register`."""
