"""The navigation aids. They run on boards: Python 3.6, NumPy and OpenCV.

These are reference applications, not certified mobility aids.
"""
