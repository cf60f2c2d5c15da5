"""Git's state, read and moved through its files, so that no planted hook can run."""
