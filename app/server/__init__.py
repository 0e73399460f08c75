"""`lmedr serve` and `lmedr demo`: OpenAI's chat API, and a page that calls it."""
