"""Text, JSON, HTML and plots, made from finished results."""
