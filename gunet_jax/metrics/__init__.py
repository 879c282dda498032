"""Quality scores. Light is (H, W, 3) linear BT.709 in cd/m^2.

They run in NumPy: a test set has many image sizes, and each would be compiled to run once.
"""
