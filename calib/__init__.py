"""Makes the rig file that the line reads: millimetres per pixel, a lens, a stereo pair, the belt's plane."""
