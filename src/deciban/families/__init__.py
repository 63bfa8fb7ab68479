"""One likelihood a file, behind the protocol in `base`. Nothing here knows of files."""
