"""What runs on the line. Nothing here imports torch."""

import os

# ONNX Runtime reads this when it is imported, and uploads usage data without it.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# OpenCV's own warnings would come on top of the one line that explains a bad file.
os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")
os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
