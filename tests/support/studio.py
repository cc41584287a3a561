"""A small install whose packages a test can change between real runs."""

import json
import shutil
import sys

GOOD, BAD = "def stroke(size): return size", "def stroke(size): return {}['width']"
APP = """
    import sys, tensortriage
    tensortriage.init()
    if "--list" in sys.argv:
        sys.exit()
    import easel
    if "--help" in sys.argv:
        sys.exit()
    if "--give-up" in sys.argv:
        sys.exit(2)
    if "--update" in sys.argv:
        easel.paint()
        import shutil
        shutil.rmtree("site-packages")
        shutil.copytree("next", "site-packages")
        sys.exit()
    try:
        easel.paint()
    except KeyError:
        if "--go-on" not in sys.argv:
            raise
        tensortriage.capture_exception()
"""


class Studio:
    """A script that uses `easel`, which uses `brush`. `gloss` is needed by `brush`, and `kettle` by nothing."""

    def __init__(self, hosts):
        self.hosts, self.site = hosts, hosts.folder / "site-packages"
        self.install("easel", "1.0", "import brush\ndef paint(): return brush.stroke(3)", requires="brush")
        self.install("brush", "1.0", GOOD, requires="gloss")
        self.install("gloss", "1.0", "")
        self.install("kettle", "1.0", "")
        hosts.script(APP, name="app.py")

    def install(self, name, version, source, requires=None, module=None, url=None):
        self.remove(name)
        module, metadata = module or name, self.site / f"{name}-{version}.dist-info"
        metadata.mkdir(parents=True)
        (self.site / module).mkdir()
        (self.site / module / "__init__.py").write_text(source)
        needs = f"Requires-Dist: {requires}\n" if requires else ""
        (metadata / "METADATA").write_text(f"Name: {name}\nVersion: {version}\n{needs}")
        (metadata / "RECORD").write_text(f"{module}/__init__.py,,\n")
        if url:
            (metadata / "direct_url.json").write_text(json.dumps({"url": url}))

    def remove(self, name):
        for metadata in self.site.glob(f"{name}-*.dist-info"):
            shutil.rmtree(self.site / (metadata / "RECORD").read_text().partition("/")[0])
            shutil.rmtree(metadata)

    def run(self, *arguments, script="app.py", python=sys.executable, env=()):
        return self.hosts.call([python, script, *arguments], env={"PYTHONPATH": str(self.site), **dict(env)})

    def changes(self, *arguments, **options):
        """Those of the failure of another run."""
        count = len(self.hosts.events())
        self.output = self.run(*arguments, **options).stderr
        [self.event] = self.hosts.events()[count:]
        found = self.event["evidence"].get("environment", {}).get("changes", [])
        return [(it["name"], it.get("before"), it.get("after")) for it in found]
