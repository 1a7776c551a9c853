"""Train an embedding network with Lightning: data, margins, heads and the loop."""
