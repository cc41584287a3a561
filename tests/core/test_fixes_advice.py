"""The built-in advice suits the host, the versions and the card of the event."""

import runpy

import pytest

from tensortriage_core.fixes import Example, FixError, builtin_catalogue, parse_fixes
from tensortriage_core.fixes.examples import event_for
from tensortriage_core.fixes.reading import shared_steps
from tensortriage_core.fixes.torch_builds import cuda_build
from tensortriage_core.logs import read_log
from tensortriage_core.out_of_memory import read_allocator
from tests.support.paths import ROOT

OOM = "OutOfMemoryError: CUDA out of memory. Tried to allocate 20.00 MiB."
NO_TRITON = "ModuleNotFoundError: No module named 'triton'"
ILLEGAL = "RuntimeError: CUDA error: an illegal memory access was encountered"
UNBALANCED = "ValueError: The memory capacity is unbalanced."
ABSMAX = "KeyError: 'layers.0.mlp.down_proj.weight.absmax'"
NO_KERNEL = "RuntimeError: CUDA error: no kernel image is available for execution on the device"
GGML_OOM = "Error: cudaMalloc failed: out of memory"
NEW_GGUF = "Error: error loading model: unknown model architecture: 'novel'"
HTTPCORE = "TypeError: AsyncConnectionPool.__init__() got an unexpected keyword argument 'socket_options'"
NO_YAML = "ModuleNotFoundError: No module named 'yaml'"
NEW_ENCODER = "RuntimeError: Error(s) in loading state_dict for Llama2: size mismatch for embed_tokens.weight: copying"
A1111, FORGE = {"app": "stable-diffusion-webui"}, "modules_forge/main_thread.py:work"


def failure(error, *frames, packages=None, **facets):
    return Example(error, frames, facets=facets, evidence={"software": {"packages": packages or {}}})


@pytest.mark.parametrize(
    ("example", "told", "never"),
    [
        (failure(NO_TRITON, os="Windows", torch="2.8.0+cu128"), '"triton-windows>=3.4,<3.5"', "macOS"),
        (failure(NO_TRITON, os="Windows", torch="2.13.0"), '"triton-windows>=3.7,<3.8"', "macOS"),
        (failure(NO_TRITON, os="Windows", torch="2.16.0"), "if its page lists one", "pip install"),
        (failure(NO_TRITON, os="macOS", torch="2.8.0"), "Turn off", "Install"),
        (failure(NO_KERNEL, gpu="GTX 1070", torch="2.16.0+cu132"), '"torch==2.14.*"', "cu13"),
        (failure(NO_KERNEL, gpu="RTX 5090", torch="2.13.0+cu126"), "whl/cu130", "cu128"),
        (failure(OOM, **A1111), "--medvram", "GPU Weights"),
        (failure(OOM, FORGE, **A1111), "GPU Weights", "medvram"),
        (failure("RuntimeError: mat1 and mat2 must have the same dtype", FORGE, **A1111), "precision", "--no-half"),
        (failure(OOM, app="ComfyUI"), "--reserve-vram", "lowvram"),
        (failure(OOM, app="text-generation-webui"), "--gpu-layers", "pre_layer"),
        (
            failure(
                "NotImplementedError: Cannot copy out of meta tensor",
                "awq/a.py:fuse_layers",
                app="text-generation-webui",
            ),
            "GGUF",
            "no_inject",
        ),
        (
            failure("ModuleNotFoundError: No module named 'gradio'", "server.py:<module>", app="text-generation-webui"),
            "requirements",
            "-r requirements.txt",
        ),
        (failure(ILLEGAL, app="SGLang", packages={"sglang": "1.0.1"}), "--disable-decode-cuda", "--disable-cuda"),
        (failure(ILLEGAL, app="SGLang", packages={"sglang": "0.4.6"}), "--disable-cuda-graph", "decode"),
        (failure(UNBALANCED, packages={"sglang": "1.0.1"}), "ENABLE_TP_MEMORY_INBALANCE_CHECK=0", "DISABLE"),
        (failure(UNBALANCED, packages={"sglang": "0.5.6"}), "DISABLE_TP_MEMORY_INBALANCE_CHECK=1", "ENABLE"),
        (failure(ABSMAX, app="vLLM", packages={"vllm": "0.36.0"}), "install vllm-bnb-plugin", "SGLang"),
        (failure(ABSMAX, app="vLLM", packages={"vllm": "0.27.1"}), "--quantization bitsandbytes", "plugin"),
        (failure("ValueError: Unrecognized model in m. Should have a `model_type` key"), "config.json", "architecture"),
        (failure("RuntimeError: size mismatch for score.weight: copying a"), "ignore_mismatched_sizes=True", "leaves"),
        (failure(GGML_OOM, app="Ollama"), "num_gpu", "--n-gpu-layers"),
        (failure(GGML_OOM, app="llama.cpp"), "--n-gpu-layers", "Ollama"),
        (failure(GGML_OOM, app="text-generation-webui"), "--gpu-layers", "load a GGUF"),
        (failure(NEW_GGUF, app="LM Studio"), "runtime manager", "Ollama"),
        (failure(NEW_GGUF, "llama_cpp/llama.py:__init__"), "Upgrade llama-cpp-python", "Ollama"),
        (failure(ILLEGAL, app="Ollama"), "Update Ollama", "CUDA_LAUNCH_BLOCKING"),
        (failure(HTTPCORE, **A1111), "httpx==0.24.1", "-U httpcore"),
        (failure(HTTPCORE, app="ComfyUI"), "-U httpcore", "0.24.1"),
        (failure(NO_YAML, app="ComfyUI", os="Windows"), "desktop app", "optional"),
        (failure(NO_YAML, app="ComfyUI", os="Linux"), "Activate", "python_embeded"),
        (failure(NO_YAML, **A1111), "requirements_versions.txt", "-r requirements.txt"),
        (failure(NO_YAML, app="kohya_ss"), "setup.bat", "-r requirements.txt"),
        (failure(NO_YAML, app="text-generation-webui"), "`start_` script", "ComfyUI"),
        (failure(NO_YAML, "custom_nodes/pack/a.py:<module>", app="ComfyUI"), "plug-in `pack`", "First check"),
        (failure("ModuleNotFoundError: No module named 'zmq'", app="SGLang"), "pip install pyzmq", "import name"),
        (failure("ModuleNotFoundError: No module named 'zmq_tools'"), "import name", "install pyzmq"),
        (failure("Error: unable to load model: m.gguf", app="llama.cpp"), "not the cause", "verbose=True"),
        (failure("Error: max retries exceeded: EOF", app="Ollama"), "resumes", "could not reach"),
        (failure("ImportError: DLL load failed while importing libtriton"), "vcruntime140.dll", "matches your torch"),
        (failure("OSError: [Errno 28] No space left on device", app="ComfyUI"), "HF_HOME", "OLLAMA"),
        (failure("ImportError: cannot import name 'a' from 'comfy_extras.nodes_a"), "Update ComfyUI", "pip install"),
        (failure("Error: python.exe: No module named uv"), "pip install uv", "`v`"),
        (failure("ModuleNotFoundError: No module named 'sageattention'", os="macOS"), "turn that off", "a wheel"),
        (failure(OOM, app="kohya_ss"), "gradient checkpointing", "quantized"),
        (failure(NEW_ENCODER, app="ComfyUI"), "Update ComfyUI", "resize_token_embeddings"),
        (
            failure("ModuleNotFoundError: No module named 'poses.body.hands'", "extensions/poser/a.py:<module>"),
            "second copy",
            "release of `poses`",
        ),
    ],
)
def test_the_advice_is_true_of_the_event(example, told, never):
    diagnosis = builtin_catalogue().diagnose(event_for(example))[0]
    text = " ".join((diagnosis.summary, *diagnosis.steps, *diagnosis.avoid))
    assert told in text
    assert never not in text


@pytest.mark.parametrize(
    ("line", "app"),
    [
        (r"C:\ai\python_embeded\python.exe -s main.py", "ComfyUI"),
        ("Version: f2.0.1v1.10.1", "Forge"),
        ("I start it with webui-user.bat", "stable-diffusion-webui"),
        ("kohya_ss with the base model D:/ComfyUI/models/a.safetensors", "kohya_ss"),
        ("python -m sglang.launch_server after pip install vllm", "SGLang"),
        ("vllm serve org/model", "vLLM"),
        ("./llama-server -m /srv/text-generation-webui/models/a.gguf", "llama.cpp"),
        ("My own script. The same model works in ComfyUI and in Ollama.", None),
    ],
)
def test_a_paste_with_no_frames_gets_its_host_from_what_only_that_host_has(line, app):
    assert read_log(f"{line}\n{OOM}")[0].facets.get("app") == app


def test_a_fix_takes_shared_steps_under_its_own_condition():
    rule = '[[fix]]\nid = "a"\ntype = "E"\nsummary = "A."\nsteps = [{ use = "%s", when = ["os = Linux"] }]'
    catalogue = parse_fixes(rule % "other-llama-cpp", "a.toml")
    steps = [catalogue.diagnose(event_for(failure("E", app="llama.cpp", os=it)))[0].steps for it in ("Linux", "macOS")]
    assert steps == [("Update llama.cpp.", "If this began with an update, go back to the release before it."), ()]
    with pytest.raises(FixError, match=r"line 5: `steps` can `use` one of update-llama-cpp"):
        parse_fixes(rule % "update", "a.toml")


def test_every_shared_step_is_in_the_manual():
    manual = (ROOT / "docs" / "fixes.md").read_text(encoding="utf-8")
    assert [name for name in shared_steps() if f"`{name}`" not in manual] == []


@pytest.mark.parametrize(
    ("torch", "capability", "driver", "build"),
    [
        ("2.9.1+cpu", "8.6", "581.15", ("torch==2.9.1", "cu130")),
        ("2.9.1+cpu", "8.6", "560.94", ("torch==2.9.1", "cu128")),
        ("2.13.0", "8.6", "560.94", ("torch==2.13.0", "cu126")),
        ("2.13.0", "12.0", "572.16", ("torch==2.11.*", "cu128")),
        ("2.1.2+cu121", "12.0", None, ("torch==2.7.*", "cu128")),
        ("2.10.0.dev20250929", "6.1", None, ("torch==2.10.*", "cu126")),
        ("2.16.0", "8.9", None, ("torch", "cu130")),
        (None, "6.1", None, ("torch", "cu126")),
        ("2.9.1; rm x", None, None, ("torch==2.9.*", "cu130")),
        ("2.9.1", "3.5", None, None),
        ("2.9.1", "8.6", "470.57", None),
    ],
)
def test_a_cuda_build_exists_and_suits_the_card_and_the_driver(torch, capability, driver, build):
    found = cuda_build(torch, capability, driver)
    assert (found and (found.requirement, found.url.rpartition("/")[2])) == build


@pytest.mark.parametrize("own", ["", "this process has 17179869184.00 GiB memory in use."])
def test_no_process_holds_more_than_the_card(own):
    processes = "Process 7 has 17179869184.00 GiB memory in use. " * 2
    figures = read_allocator(f"{OOM} GPU 0 has a total capacity of 12.00 GiB. {processes}{own}")
    assert (figures.total_bytes, figures.other_processes_bytes) == (12 * 2**30, None)


def test_the_script_finds_options_that_a_host_lacks_retired_or_ignores(tmp_path):
    script = runpy.run_path(str(ROOT / "scripts" / "check_flags.py"))
    lacked, retired, ignored, *good = script["advised"]("stable-diffusion-webui", None)
    helps = {retired: "does not do anything", ignored: "", **dict.fromkeys(good, "")}
    (tmp_path / "modules").mkdir()
    declarations = (f"parser.add_argument({option!r}, help={text!r})" for option, text in helps.items())
    (tmp_path / "modules" / "cmd_args.py").write_text("\n".join(declarations))
    uses = (f"options.{option[2:].replace('-', '_')}" for option in (retired, *good))
    (tmp_path / "webui.py").write_text("\n".join([*uses, f"# options.{ignored[2:].replace('-', '_')}"]))
    found = script["problems"]("stable-diffusion-webui", tmp_path)
    assert found.keys() == {lacked, retired, ignored}
    assert "does not have" in found[lacked]
    assert "never reads" in found[ignored]
    with pytest.raises(FileNotFoundError, match="not a checkout of ComfyUI"):
        script["problems"]("ComfyUI", tmp_path)


@pytest.mark.parametrize(("file", "start"), [("taesdxl", "This tiny VAE"), ("ae.safetensors", "Download it into")])
def test_only_a_tiny_vae_that_is_not_listed_is_fetched_as_two_files(file, start):
    wanted = {"checkpoint": {"file": file, "wanted_role": "vae"}}
    event = event_for(Example(error="MissingModel", evidence=wanted, facets={"app": "ComfyUI"}))
    (diagnosis,) = builtin_catalogue().diagnose(event)
    (step,) = (it for it in diagnosis.steps if "Download" in it)
    assert step.startswith(start)


@pytest.mark.parametrize(
    "error",
    [
        "CUDA error: no kernel image is available for execution on the device",
        "ROCm error: invalid device function",
        "CUDA error: CUBLAS_STATUS_EXECUTION_FAILED",
        "CUDA error: out of memory",
        "CUDA error: unspecified launch failure",
        "Error: libhipblas.so.2: undefined symbol: rocblas_sgemm_64",
        "Exception 0xc0000005 0x0 0x0 0x1\nruntime.cgocall(0x1)\nmlx._Cfunc_mix_rows(0x1)",
    ],
)
def test_ollama_is_never_told_to_change_its_torch(error):
    diagnosis = read_log(f"Ollama version: 0.12.0\n{error}")[0].diagnoses[0]
    assert diagnosis.steps
    assert "torch" not in " ".join([diagnosis.summary, *diagnosis.steps]).lower()
