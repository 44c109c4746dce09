"""Tables, figures, pages and progress, and writing files atomically."""
