"""What a person runs: the command line, the build and the launcher. Never packed into an archive."""
