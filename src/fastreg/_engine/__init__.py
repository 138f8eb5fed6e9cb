"""The C extension, and the threads and memory that it may use."""
