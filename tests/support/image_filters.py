import cv2
import numpy as np


def apply_highpass(image, sigma=3):
    image = image.astype(np.float32)
    return image - cv2.GaussianBlur(image, (0, 0), sigma)
