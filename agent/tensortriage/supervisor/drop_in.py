"""The small folder that starts the agent from among a web UI's own plug-ins."""

import json
import shutil
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from tensortriage.runtime.files import read_record, write_record
from tensortriage.supervisor.environment import package_folders

_FILES = Path(__file__).with_name("drop_in_files")
_SETTINGS = "tensortriage.json"
_BORROW = "borrowed/tensortriage.py"


class DropInError(Exception):
    """Its message says what to do."""


class WebUI(NamedTuple):
    app: str
    plug_in_folders: Mapping[str, str]  # what shows that a folder is this host's -> where its plug-ins then go
    name: str
    entry: str  # the file that the host runs
    other_files: Mapping[str, str] = {}  # with the name of each among ours
    next_step: str = "Restart it."

    def place_in(self, host_folder: Path) -> Path:
        for sign, plug_ins in self.plug_in_folders.items():
            if (host_folder / sign).exists():
                return host_folder.absolute() / plug_ins / self.name
        raise DropInError(
            f"{host_folder.absolute()} is not a folder of {self.app}. "
            f"Give the one that holds {next(iter(self.plug_in_folders))}."
        )


_SD_WEBUI = WebUI(
    "stable-diffusion-webui",
    {"webui.py": "extensions", "webui/webui.py": "webui/extensions", "ui-config.json": "extensions"},
    "sd-webui-tensortriage",
    "preload.py",
)
WEB_UIS = {
    "comfyui": WebUI(
        "ComfyUI",
        {"custom_nodes": "custom_nodes", "ComfyUI/custom_nodes": "ComfyUI/custom_nodes"},
        "ComfyUI-tensortriage",  # Custom nodes put their parent on `sys.path`, where our own name would hide us.
        "prestartup_script.py",
        {"__init__.py": "comfyui.py"},
    ),
    "text-generation-webui": WebUI(
        "text-generation-webui",
        {"user_data": "user_data/extensions", "modules/text_generation.py": "extensions"},
        "tensortriage",
        "script.py",
        next_step="Start it with `--extensions tensortriage`, or tick tensortriage on its Session tab.",
    ),
    "automatic1111": _SD_WEBUI,
    "forge": _SD_WEBUI._replace(app="Forge"),
}


class DropIn(NamedTuple):
    folder: Path

    def settings(self) -> dict[str, Any]:
        """Empty if the folder holds no drop-in, or a damaged one."""
        with suppress(OSError, ValueError):
            found = json.loads((self.folder / _SETTINGS).read_bytes())
            if isinstance(found, dict) and {"app", "dsn"} <= found.keys():
                return found
        return {}

    def can_borrow(self) -> bool:
        """False for one that was written for a copy of tensortriage that has moved, or by an earlier release."""
        return any(
            Path(it, "tensortriage", "package_finder.py").exists() for it in self.settings().get("folders", ())[:1]
        )

    def write(self, host: WebUI, dsn: str | None) -> None:
        if not self.is_ours() and self.folder.exists() and any(self.folder.iterdir()):
            raise DropInError(f"{self.folder} exists and is not tensortriage's drop-in. Move it away first.")
        self._refuse_pack()
        self.write_files(host, dsn, {"folders": package_folders(), "python": sys.executable})

    def _refuse_pack(self) -> None:
        if "pack" in self.settings():
            raise DropInError(f"{self.folder} is a whole node pack and no drop-in. Remove it as you would any pack.")

    def write_files(self, host: WebUI, dsn: str | None, lender: Mapping[str, Any]) -> None:
        """`lender` says which `folders` hold tensortriage, from this one, and which `python` can run its commands."""
        settings = {"app": host.app, "dsn": dsn or self.settings().get("dsn"), **lender}
        (self.folder / _BORROW).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / _SETTINGS).write_text(json.dumps(settings, indent=2), encoding="utf-8")
        shutil.copyfile(_FILES / "borrow.py", self.folder / _BORROW)
        for name, source in {**host.other_files, host.entry: "start.py"}.items():
            shutil.copyfile(_FILES / source, self.folder / name)

    def remove(self, host: WebUI) -> None:
        """Files that the user has added stay, with their folder."""
        if not self.is_ours():
            raise DropInError(f"There is no drop-in of tensortriage's at {self.folder}.")
        self._refuse_pack()
        for name in (host.entry, *host.other_files, _BORROW, _SETTINGS):
            (self.folder / name).unlink(missing_ok=True)
        for folder in ((self.folder / _BORROW).parent, self.folder):
            shutil.rmtree(folder / "__pycache__", ignore_errors=True)
            with suppress(OSError):
                folder.rmdir()

    def is_ours(self) -> bool:
        return (self.folder / _SETTINGS).exists() or (self.folder / _BORROW).exists()


def known_drop_ins(home: Path) -> list[DropIn]:
    """Those that were installed from this home and are still there."""
    drop_ins = (DropIn(Path(folder)) for folder in read_record(home / "drop-ins.json").get("folders", ()))
    return [drop_in for drop_in in drop_ins if drop_in.is_ours()]


def remember(home: Path, drop_in: DropIn) -> None:
    folders = dict.fromkeys(str(it.folder) for it in (*known_drop_ins(home), drop_in))
    write_record(home / "drop-ins.json", {"folders": list(folders)})
