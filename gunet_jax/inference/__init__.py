"""Running networks on images of any size, in bounded memory and with few compilations."""
