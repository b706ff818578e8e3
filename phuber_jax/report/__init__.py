"""One HTML page that explains a fitted model and its suspect rows; `page.py` is the way in."""
