"""Inverse tone mapping. A photo is display-encoded in [0, 1]; light is linear BT.709."""
