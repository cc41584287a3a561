"""What a model file is, whether it is whole and what memory it needs, from headers alone. See docs/models.md."""
