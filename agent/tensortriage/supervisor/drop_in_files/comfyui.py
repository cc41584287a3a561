"""tensortriage adds no nodes. `prestartup_script.py` has started its agent, whose part of the page is named here."""

import sys

NODE_CLASS_MAPPINGS: dict[str, type] = {}
WEB_DIRECTORY = getattr(sys.modules.get("tensortriage.integrations.hosts.comfyui_page.page"), "WEB_FOLDER", None)
