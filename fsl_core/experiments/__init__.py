"""The runs that the book reports, and the command that makes them."""
