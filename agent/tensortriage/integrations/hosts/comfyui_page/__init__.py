"""What the agent shows in ComfyUI's own page: a card for a failure, a side panel and the question of consent."""
