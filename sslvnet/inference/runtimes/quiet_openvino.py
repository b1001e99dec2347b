"""OpenVINO, which reports its import to an outside address unless it lacks the module for that."""

import sys

sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
import openvino as ov  # noqa: E402

__all__ = ["ov"]
