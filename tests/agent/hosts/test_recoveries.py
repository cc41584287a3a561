from tests.agent.hosts.test_comfyui import workflow


def recoveries(collector):
    return [(it["outcome"], it["changes"]) for kind, it in collector.items if kind == "tensortriage_recovery"]


def test_a_node_recovers_when_it_runs_with_the_same_model(comfy, counting, collector, prompt):
    graphs = workflow(steps=-1), workflow("other.safetensors", steps=30), workflow(text=prompt)
    comfy.queue(*graphs, env=counting)
    assert recoveries(collector) == [("worked", [{"kind": "setting", "name": "steps", "before": "-1", "after": "20"}])]
    assert prompt not in collector.text + comfy.written()


def test_a_plug_in_recovers_when_it_loads_and_not_while_it_is_turned_off(comfy, counting, collector):
    def update(version, source):
        (folder / "pyproject.toml").write_text(f'version = "{version}"')
        (folder / "__init__.py").write_text(source)

    (folder := comfy.folder / "custom_nodes" / "gadgets").mkdir()
    update("1.0", "raise KeyError('size')")
    comfy.queue(env=counting)
    disabled = folder.rename(folder.with_suffix(".disabled"))
    comfy.queue(env=counting)
    disabled.rename(folder)
    update("1.1", "NODE_CLASS_MAPPINGS = {}")
    comfy.queue(env=counting)
    assert recoveries(collector) == [
        ("worked", [{"kind": "plug-in", "name": "gadgets", "before": "1.0", "after": "1.1"}])
    ]
