"""The command line: flags, exit statuses, and all that is printed."""
