"""Image files, as users save them."""

import io
import warnings
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from edge.errors import SortlineError, UnreadableImageError
from edge.files import check_writable, write_whole
from edge.frame import Array, Frame, Layout, check_size

Image.MAX_IMAGE_PIXELS = None  # `check_size` has a lower limit, and a clearer message
warnings.filterwarnings("ignore", module="PIL.TiffImagePlugin")  # about damage that is reported here anyway

_DEEP = (np.uint8, np.uint16)
SAMPLE_TYPES: dict[str, tuple[type, ...]] = {
    ".png": _DEEP,
    **dict.fromkeys((".tif", ".tiff"), (*_DEEP, np.float32)),
    **dict.fromkeys((".jpg", ".jpeg", ".bmp", ".webp"), (np.uint8,)),
}


def is_hidden(name: str) -> bool:
    """What operating systems and file servers leave in folders."""
    return name.startswith(".") or name in ("__MACOSX", "@eaDir")


def is_picture(path: Path) -> bool:
    """By its name. It need not exist."""
    return path.suffix.lower() in SAMPLE_TYPES and not path.is_dir()


def list_images(folder: Path) -> list[Path]:
    """The images in a folder and below it, in the order of their paths' characters."""
    images = []
    for path in sorted(folder.iterdir()):
        if is_hidden(path.name):
            continue
        if is_picture(path):
            images.append(path)
        elif path.is_dir() and not folder.resolve().is_relative_to(path.resolve()):  # a link can lead back up
            images += list_images(path)
    return images


def require_images(folder: Path) -> list[Path]:
    """`list_images`, for a folder that is of no use without any."""
    if not folder.is_dir() or not (images := list_images(folder)):
        raise SortlineError(f"there are no images in {folder}; it should hold JPEG, PNG, BMP, TIFF or WebP files")
    return images


def read_image(path: Path) -> Array:
    """Grey, BGR or BGRA, upright, with the file's own sample type."""
    try:
        content = path.read_bytes()
        # Pillow reads the header alone, and sees transparency; OpenCV keeps 16 bits, and refuses what is cut short.
        with suppress(UnidentifiedImageError), Image.open(io.BytesIO(content)) as header:
            check_size(path, *header.size)
            if header.has_transparency_data or header.format == "WEBP":  # which OpenCV 4 does not turn upright
                upright = np.asarray(ImageOps.exif_transpose(header).convert("RGBA"))
                if upright[..., 3].min() < 255:
                    deep = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_UNCHANGED)
                    if deep is not None and deep.dtype == np.uint16 and deep.shape == upright.shape:
                        return deep
                    return cv2.cvtColor(upright, cv2.COLOR_RGBA2BGRA)
                if header.format == "WEBP":
                    return cv2.cvtColor(upright, cv2.COLOR_RGBA2BGR)
        image = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR)
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise UnreadableImageError(f"cannot read {path}: {error.strerror}") from error
    except (OSError, SyntaxError, ValueError, cv2.error):
        image = None
    if image is None:
        raise UnreadableImageError(f"{path} is damaged, cut short or not an image")
    check_size(path, image.shape[1], image.shape[0])
    return image


def read_frame(path: Path, bits: int | None) -> Frame:
    return to_frame(read_image(path), bits, path)


def to_frame(image: Array, bits: int | None, name: object) -> Frame:
    """8 bits a sample, with transparent areas shown white. `bits` is how many of a 16-bit sample are used."""
    if image.dtype == np.uint16:
        brightest = int(image.max())
        if bits is None:
            check_depth(brightest, name)
        elif brightest >> bits:
            raise SortlineError(f"{name} holds values up to {brightest}, too large for {bits} bits; set bits to 16")
        image = to_8_bits(image, bits or 16)
    elif image.dtype != np.uint8:
        raise UnreadableImageError(f"{name} holds {image.dtype} samples; save it with 8 or 16 bits")
    if image.shape[2:] == (4,):
        image = (255 - (255 - image[..., :3]) * (image[..., 3:] / np.float32(255))).round().astype(np.uint8)
    return Frame.of(image)


def to_8_bits(image: Array, bits: int) -> Array:
    return cv2.convertScaleAbs(image, alpha=255 / (2**bits - 1))


def check_depth(brightest: int, name: object) -> None:
    """Read as 16 bits, a 12-bit picture is nearly black; only the user knows which it is."""
    if 0 < brightest < 1 << 12:
        raise SortlineError(
            f"{name} looks like 12 bits stored in 16 (nothing is brighter than {brightest}); "
            "pass --bits 12 (bits = 12 in a station's [[camera]]), or 16 if it really is that dark"
        )


def check_savable(path: Path, dtype: np.dtype) -> None:
    """Refuse a file that cannot be written, or whose format would lose the samples' depth."""
    if dtype not in SAMPLE_TYPES.get(path.suffix.lower(), ()):
        fitting = ", ".join(suffix for suffix, types in SAMPLE_TYPES.items() if dtype in types)
        fix = f"end the name with one of {fitting}" if fitting else "convert the image to uint8, uint16 or float32"
        raise SortlineError(f"cannot save {dtype} samples as {path.name}; {fix}")
    check_writable(path)


def write_image(path: Path, image: Array) -> None:
    check_savable(path, image.dtype)
    encoded, content = cv2.imencode(path.suffix, image)
    if not encoded:
        raise SortlineError(f"cannot save a {image.shape[1]}x{image.shape[0]} image as {path.name}; use .tiff")
    write_whole(path, content.tobytes())


def convert(frame: Frame, to: str) -> Array:
    """A copy in "GRAY" or "BGR"."""
    layout = {Layout.MONO: "GRAY", Layout.BGR: "BGR", Layout.RGB: "RGB"}.get(frame.layout, f"Bayer{frame.layout.name}")
    return frame.pixels.copy() if layout == to else cv2.cvtColor(frame.pixels, getattr(cv2, f"COLOR_{layout}2{to}"))


def as_image(frame: Frame) -> Array:
    """BGR or grey, as OpenCV takes it: the frame's own pixels, if they are that already."""
    return frame.pixels if frame.layout in (Layout.MONO, Layout.BGR) else convert(frame, "BGR")
