"""Revenue-maximizing prices. A buyer accepts at equality, and ties favour the seller."""
