"""Each module is one part of ./run bench."""
