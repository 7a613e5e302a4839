"""Links to the files of python/hutch/_batch that do no I/O."""
