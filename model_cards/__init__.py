"""What makes a saved model a Hub model: its card, its endpoint handler and its upload."""
