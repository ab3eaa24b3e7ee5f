"""The `zoo` command. Each command is a file that parses, calls the API and prints."""
