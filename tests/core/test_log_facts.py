import pytest
from hypothesis import given
from hypothesis import strategies as st

from tensortriage_core.evidence import Evidence
from tensortriage_core.facets import normalize, vram_label
from tensortriage_core.logs.facts import facts_at, read_facts
from tensortriage_core.logs.log import Log

CARDS = [
    ("gpu rtx 3050\nram 16gb", "RTX 3050", None),
    ("GPU: Nvidia GeForce 3060 12gb", "RTX 3060", "12 GB"),
    ("GPU 0,1,2,3: NVIDIA L4", "L4", None),
    ("GPU 0: Hygon K100 is none of ours\nGPU 1: NVIDIA B999", "B999", None),
    ("- Accelerator: NVIDIA A100-SXM4-80GB, 81920 MiB", "A100", "80 GB"),
    ("|   0  NVIDIA GeForce RTX 4090   Off |\n|  0%  48C |   20MiB /  24564MiB |", "RTX 4090", "24 GB"),
    ("Total VRAM 8188 MB, total RAM 32530 MB\nDevice: cuda:0 NVIDIA GeForce RTX 4060 : native", "RTX 4060", "8 GB"),
    ("  Device 0: Tesla P40, compute capability 6.1, VMM: yes", "P40", None),
    ("Marketing Name: AMD Ryzen 5 5600X\nMarketing Name:   AMD Radeon RX 6750 XT", "RX 6750 XT", None),
    ("We serve it with 8xH20.", "H20", None),
    ("crashes on my 4090", "RTX 4090", None),
    ("H100*16", "H100", None),
    ("* Tested on A100 40GB", "A100", "40 GB"),
    ("2*A800", "A800", None),
    ("It works on A100, but fails on H100", "H100", None),
    ("MacBook Pro M1 Max", "Apple M1 Max", None),
    ("我的显卡是3090", "RTX 3090", None),
]
NO_CARD = [
    "bf16 is only supported on A100+ GPUs",
    "FlashAttention supports RTX 3090",
    "max_total_num_tokens=4090 on GPU",
    "loading Qwen3-30B-A3B and Hunyuan-A13B",
    "resolution 1920x1080",
    'File "/opt/h100-node/x.py", line 3090, in f',
    "CPU: AMD Ryzen 5 5600X",
]
FORMATS = [
    ("python -m sglang.launch_server --model-path /m/llama --quantization awq_marlin", "awq"),
    ("ServerArgs(model_path='Qwen/Qwen3-8B-FP8', quantization=None)", "fp8"),
    ("vllm serve TheBloke/Llama-2-7B-GPTQ", "gptq"),
    ("BitsAndBytesConfig(load_in_4bit=True)", "bitsandbytes"),
    ("model weight dtype torch.float8_e4m3fn, manual cast: torch.bfloat16", "fp8"),
    ("I downloaded wan2.1-i2v-14b-Q4_K_S.gguf", "gguf"),
    ("AWQ model fails to load", "awq"),
    ("ServerArgs(model_path='Qwen/Qwen3-8B', quantization=None, kv_cache_dtype='fp8_e5m2')", None),
    ("--kv-cache-dtype fp8 --load-format auto", None),
    ("gguf==0.10.0\nbitsandbytes  0.43.1\ncompressed-tensors 0.9", None),
    ("  0.1 seconds: D:\\ComfyUI\\custom_nodes\\ComfyUI-GGUF", None),
    ("load_in_8bit=False", None),
    ("This is expected - if you loaded a llama tokenizer from a GGUF file you can ignore this message", None),
    ("    # Skip loading extra bias for GPTQ models.", None),
    ("loaded meta data with 9 tensors from /blobs/sha256-1a (version GGUF V3 (latest))", "gguf"),
    ("./llama-server -c 4096 -hf unsloth/DeepSeek-R1-GGUF:IQ1_S", "gguf"),
    ('File "/x/a.py", line 3, in load\n    model = load(path, load_in_4bit=True)', None),
]


@pytest.mark.parametrize(("text", "name", "vram"), CARDS)
def test_the_card_is_read_from_tools_and_from_prose(text, name, vram):
    (gpu,) = read_facts(text).hardware.gpus
    assert (normalize("gpu", gpu.name), gpu.total_bytes and vram_label(gpu.total_bytes)) == (name, vram)


@pytest.mark.parametrize("text", NO_CARD)
def test_no_card_is_invented(text):
    hardware = read_facts(text).hardware
    assert hardware is None or hardware.gpus == ()


@pytest.mark.parametrize(("text", "expected"), FORMATS)
def test_the_format_is_read_and_never_invented(text, expected):
    model = read_facts(text).model
    assert (model and model.format) == expected


def test_versions_come_from_listings_and_not_from_advice():
    software = read_facts(
        "Please run pip install transformers==4.99\n"
        "PyTorch version      : 2.7.1+cu126\n- `transformers` version: 4.52.4\n[pip3] numpy==1.26.4\n"
        "flash_attn   2.7.4.post1\nsglang-kernel: 0.4.10\nPython version: 3.10.12 (main)\n"
        "python -m vllm --tensor-parallel-size 4 --enforce-eager --api-key abc"
    ).software
    assert software.packages == {
        "torch": "2.7.1+cu126",
        "transformers": "4.52.4",
        "numpy": "1.26.4",
        "flash-attn": "2.7.4.post1",
        "sglang-kernel": "0.4.10",
    }
    assert (software.python, software.backend) == ("3.10.12", "cuda")
    assert software.options == {"enforce-eager": "true", "tp-size": "4"}


def test_sampler_settings_are_read_and_the_prompt_is_not():
    sampling = read_facts("{ 'temperature': 0.98,\n 'top_k': 100, 'do_sample': True, 'prompt': 'hi'}").sampling
    assert sampling.settings == {"temperature": 0.98, "top_k": 100, "do_sample": True}


def test_blank_lines_and_frames_do_not_hide_a_fact():
    text = "\n" * 100_000 + 'File "a.py", line 1, in f\n' * 10_000 + "Python: 3.12.1"
    assert read_facts(text).software.python == "3.12.1"


def test_a_failure_gets_the_model_that_was_loaded_last_before_it():
    log = Log('Oops\nLoading "gpt2-large"\nLOADER: "Transformers"\nOops\nLoading "llama-7b.Q8_0.gguf"\nOops')
    before, first, second = (facts_at(read_facts(log.text), log, line).model for line in (0, 3, 5))
    assert before is None
    assert (first.name, first.format, first.loader) == ("gpt2-large", None, "Transformers")
    assert (second.format, second.quant, second.loader) == ("gguf", "Q8_0", None)


def test_a_text_without_facts_gives_none():
    assert read_facts("It crashed again.") == Evidence()


@given(st.lists(st.sampled_from([case[0] for case in CARDS + FORMATS]) | st.text(max_size=12), max_size=6), st.data())
def test_any_cut_of_any_text_is_read_without_error(parts, data):
    text = " ".join(parts)
    assert isinstance(read_facts(text[: data.draw(st.integers(0, len(text)))]), Evidence)
