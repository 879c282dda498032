"""The methods that the Guided UNet paper compares with."""
