"""Make models from folders of pictures. Only `recipes` and `model` need torch."""
