import sys

import pytest

from tests.support.hosts import CLI


def node(kind, **inputs):
    return {"class_type": kind, "inputs": inputs}


def workflow(checkpoint="dreamy.safetensors", steps=20, text="a cat"):
    return {
        "1": node("CheckpointLoader", ckpt_name=checkpoint),
        "2": node("LoraLoader", model=["1", 0], lora_name="style.safetensors"),
        "3": node("Values", text=text),
        "4": node("Values", width=512, height=768),
        "5": node("KSampler", positive=["3", 0], model=["2", 0], latent=["4", 0], steps=steps, sampler_name="euler"),
    }


def test_a_cut_checkpoint_is_one_event_with_its_diagnosis_in_the_console_and_the_dialog(comfy, prompt):
    done = comfy.queue(workflow("cut-Q4_K_M.gguf", text=prompt))
    event = comfy.only_event()
    wanted = {"app": "ComfyUI", "release": "0.3.64", "phase": "load", "model": "cut-Q4_K_M.gguf", "format": "gguf"}
    assert event["facets"].items() >= wanted.items()
    assert event["evidence"]["software"]["node"] == "CheckpointLoader"
    cause = event["diagnoses"][0]["id"]
    assert cause.startswith("checkpoint-corrupt")
    assert done.stderr.count(cause) == 1
    assert comfy.dialogs() == ["Error while deserializing header: MetadataIncompleteBuffer\n"]  # "Find Issues" uses it.
    assert [it["id"] for it in comfy.advice()] == [cause]
    assert prompt not in comfy.written()


def test_quiet_leaves_the_dialog_alone(comfy):
    comfy.queue(workflow("cut.safetensors"), env={"TENSORTRIAGE_QUIET": "1"})
    assert "tensortriage" not in comfy.messages()[0]


def test_a_samplers_failure_names_the_checkpoint_behind_its_loras_and_its_settings(comfy, prompt):
    comfy.queue(workflow(steps=-1, text=f"{prompt}.safetensors"))
    event = comfy.only_event()
    assert (event["facets"]["phase"], event["facets"]["model"]) == ("generate", "dreamy.safetensors")
    assert event["evidence"]["sampling"]["settings"] == {"steps": -1, "sampler": "euler", "width": 512, "height": 768}
    assert prompt not in comfy.written()


def test_a_custom_node_is_named_with_its_package_and_a_prompt_is_never_taken_for_a_model(comfy, prompt):
    comfy.queue({"1": node("Wildcards", text=f"{prompt}.safetensors")})
    software = comfy.only_event()["evidence"]["software"]
    assert (software["node"], software["node_package"]) == ("Wildcards", "comfyui-wildcards")
    assert prompt.split()[-1] not in comfy.written()


def test_healthy_use_an_interrupt_and_a_spawned_child_give_no_event(comfy, counting, counts):
    done = comfy.queue(workflow(), workflow(steps=0), {"1": node("Spawner")}, env=counting)
    assert (comfy.events(), comfy.dialogs()) == ([], [None])
    assert "tensortriage" not in done.stderr
    assert counts() == {"load": (4, 0), "generate": (1, 0)}


@pytest.mark.torch
def test_a_black_image_is_reported_though_nothing_raises(comfy):
    comfy.queue(workflow("nan.safetensors"), launcher=[sys.executable])
    event = comfy.only_event()
    assert (event["mechanism"], event["facets"]["model"]) == ("silent", "nan.safetensors")
    assert event["evidence"]["software"]["node"] == "KSampler"


def test_a_load_that_kills_it_is_reported_at_the_next_start(comfy):
    comfy.queue(workflow("huge.safetensors"))
    comfy.queue()
    event = comfy.only_event()
    assert event["mechanism"] == "death"
    assert event["facets"].items() >= {"app": "ComfyUI", "phase": "load", "model": "huge.safetensors"}.items()


@pytest.mark.parametrize("installed", [True, False])
def test_run_brings_the_adapter_with_or_without_the_drop_in(comfy, cli, bare_python, installed):
    if not installed:
        cli("uninstall", "comfyui", comfy.folder)
    comfy.queue(workflow("cut.safetensors"), launcher=[*CLI, "run", "--", bare_python])
    event = comfy.only_event()
    assert (event["facets"]["release"], event["evidence"]["software"]["node"]) == ("0.3.64", "CheckpointLoader")
    assert [it["id"].partition("/")[0] for it in comfy.advice()] == ["checkpoint-corrupt"]


def test_with_changed_internals_the_general_agent_reports_and_doctor_says_so(comfy, cli, monkeypatch):
    source = comfy.folder / "execution.py"
    source.write_text(source.read_text().replace("get_output_data", "run_node").replace("dynprompt", "graph"))
    (comfy.folder / "comfyui_version.py").unlink()
    comfy.queue(workflow("cut.safetensors"))
    assert comfy.only_event()["facets"]["cause"].startswith("checkpoint-corrupt")
    monkeypatch.setattr("tensortriage.cli.doctor._self_test", lambda: iter(()))
    report = cli("doctor", status=1)
    assert "live hooks: error dialog, workflows, plug-ins" in report
    assert "FAIL  host: ComfyUI has changed, and runs without: nodes" in report


def test_events_are_sent_only_after_the_users_own_consent(comfy, cli, collector):
    assert "tensortriage consent on ComfyUI" in cli("install", "comfyui", comfy.folder, "--dsn", collector.dsn)
    comfy.queue(workflow("cut.safetensors"))
    assert not collector.requests
    cli("consent", "on", "ComfyUI")
    comfy.queue(workflow(steps=-1), launcher=[*CLI, "run", "--", sys.executable])
    collector.wait_for(1)
    assert len(collector.events) == 1


def test_a_browser_that_leaves_is_no_event_but_a_download_that_breaks_is(comfy):
    comfy.python(
        """
        import asyncio, comfy.cli_args, tensortriage
        tensortriage.init()

        def download():
            raise ConnectionResetError("the download broke")

        async def main():
            loop = asyncio.get_running_loop()
            closed = (_ for _ in ())
            closed.close()
            loop.call_soon(closed.throw, ConnectionResetError("the tab closed"))
            loop.call_soon(download)
            await asyncio.sleep(0)

        asyncio.run(main())
        """
    )
    assert comfy.only_event()["exceptions"][0]["message"] == "the download broke"
