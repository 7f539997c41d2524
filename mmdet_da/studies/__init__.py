"""A study: its file, the runs that the file stands for, and their scores in tables."""
