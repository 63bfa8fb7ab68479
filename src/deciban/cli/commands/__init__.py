"""One file a command. Only the one that runs is imported."""
