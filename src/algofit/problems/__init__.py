"""Instance types, each with its readers, generators and solution checker."""
