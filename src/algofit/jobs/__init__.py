"""The pipeline of a job: read, split, search, test and save."""
