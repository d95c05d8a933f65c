"""What a release did, and how to see the same of today's exporter.

tests/released/record and tests/system/test_released.py both look through these modules, so that
the two sides of a comparison are taken in the same way.
"""
