"""What an edit to a site means for the nodes that already run."""
