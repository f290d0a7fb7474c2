"""How each chapter draws its results. Nothing here samples or trains."""
