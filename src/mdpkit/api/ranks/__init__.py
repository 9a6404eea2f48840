"""One model on several MPI ranks: sharing it out, and gathering the answer."""
