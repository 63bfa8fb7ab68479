"""From rows and options to a plan and its counts."""
