"""Everything that runs on a board: Python 3.6, NumPy, OpenCV and the vendor's own module."""
