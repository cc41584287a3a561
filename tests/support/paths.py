"""Where the tests find their samples."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CRASHES = ROOT / "examples" / "crashes"
FOUNDING_LOGS = ROOT / "examples" / "logs" / "founding"
REPORT_LOGS = ROOT / "examples" / "logs" / "reports"
DESKTOP_LOGS = ROOT / "examples" / "logs" / "desktop"
DATA = ROOT / "tests" / "data"
SHARED = ROOT.parent / "shared"
