"""What is published: the manifest, parts, rejects and report, and how to verify them."""
