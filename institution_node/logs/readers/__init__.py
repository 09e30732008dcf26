"""One module for each layout. Its `read` is a `Reader`, listed in `folder.READERS`."""
