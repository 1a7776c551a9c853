"""What buys the years back? Each remedy is tried on the same attempts, at the same FMR."""
