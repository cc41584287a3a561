import json
import secrets

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tensortriage_core.event import Event, ExceptionInfo, Frame
from tensortriage_core.evidence import Evidence, Model, Sampling, Software
from tensortriage_core.paths import short_path
from tensortriage_core.scrub import scrub, scrub_text

PATHS = {
    r"C:\Users\ann\env\Lib\site-packages\awq\models\base.py": "awq/models/base.py",
    "/usr/local/lib/python3.10/dist-packages/torch/nn/modules/module.py": "torch/nn/modules/module.py",
    "/opt/env/lib/python3.9/site-packages/apex-0.1-py3.9.egg/apex/norm.py": "apex/norm.py",
    "/usr/lib/python3.10/asyncio/queues.py": "<stdlib>/asyncio/queues.py",
    r"C:\Users\ann\AppData\Local\Programs\Python\Python310\lib\threading.py": "<stdlib>/threading.py",
    "/sgl-workspace/sglang/python/sglang/srt/models/llama.py": "sglang/srt/models/llama.py",
    "work/sglang/python/sglang/srt/models/llama.py": "sglang/srt/models/llama.py",
    "/home/ann/vllm/vllm/models/transformers/base.py": "vllm/models/transformers/base.py",
    "/data/ann/RVT/rvt/models/agent.py": "rvt/models/agent.py",
    "/data/ann/project/train.py": "train.py",
    "/data/ann/project/models/unet.py": "models/unet.py",
    "/home/comfy/ComfyUI/execution.py": "ComfyUI/execution.py",
    r"D:\ComfyUI_windows_portable\ComfyUI\comfy\ldm\modules\attention.py": "comfy/ldm/modules/attention.py",
    r"D:\ComfyUI\custom_nodes\ComfyUI-KJNodes\nodes\patch.py": "custom_nodes/ComfyUI-KJNodes/nodes/patch.py",
    r"F:\text-generation-webui-main\modules\models.py": "text-generation-webui/modules/models.py",
    r"F:\sd.webui\webui\repositories\generative-models\sgm\attention.py": "sgm/attention.py",
    "/root/.cache/huggingface/modules/transformers_modules/acme/x/0a1b/model.py": "transformers_modules/model.py",
    "/tmp/ipykernel_4711/1234567.py": "<cell>",
    "/tmp/torchinductor_ann/ab/cabcdef.py": "<generated>",
    "<frozen importlib._bootstrap>": "<frozen importlib._bootstrap>",
    "https://intranet.example/static/app.js?user=ann": "app.js",
}

# PRIVATE stands for a value that is made up when the test runs.
LEAKS = [
    r"No such file: 'C:\Users\PRIVATE\models\x.gguf'",
    r"No such file: 'C:\\Users\\Ann PRIVATE\\x.gguf'",
    "cannot read /home/PRIVATE/x.gguf",
    "cannot write to /home/PRIVATE",
    "cannot read /Users/PRIVATE/Library/x.bin",
    "cannot read /mnt/c/Users/PRIVATE/x.bin",
    "cannot read /data0/PRIVATE/models/x.bin",
    r"cannot read D:\work\PRIVATE\models\x.bin",
    r"cannot read \\PRIVATE\share\models\x.bin",
    "cannot read file:///home/PRIVATE/x.bin",
    "/tmp/torchinductor_PRIVATE/x.so is missing",
    "mail PRIVATE@example.org",
    "401 for url: https://huggingface.co/api/models?token=PRIVATE",
    "cannot reach postgresql://ann:PRIVATE@localhost/db",
    "cannot reach http://PRIVATE.example.org:8000/v1",
    "HTTPConnectionPool(host='PRIVATE', port=80): Max retries exceeded",
    "PRIVATE:123:456 [0] NCCL WARN Cuda failure",
    "timed out on PRIVATE.cluster.local:29500",
    "Invalid user token hf_PRIVATE",
    "Incorrect API key provided: sk-PRIVATE",
    "headers {'Authorization': 'Bearer PRIVATE'}",
    "ServerArgs(api_key='PRIVATE', port=1)",
    "HF_TOKEN=PRIVATE is invalid",
    "bad login with token=PRIVATE",
    "Command 'serve --api-key PRIVATE' failed",
    "password: PRIVATE",
    'Failed to tokenize: text="b\'dear " PRIVATE\'" n_tokens=-3',
    "Input should be a string [type=string_type, input_value=['dear PRIVATE'], input_type=list]",
    "bad request {'messages': [{'role': 'user', 'content': 'a ] b PRIVATE'}]}",
    "RequestOutput(request_id=1, prompt='it's PRIVATE', finished=False)",
    'rejected {"prompt": "a \\" PRIVATE"}',
    'rejected "{\\"prompt\\": \\"PRIVATE\\"}"',
    "generation failed for prompt: dear PRIVATE",
    "Cannot forward both `prompt`: dear PRIVATE and `prompt_embeds`: None",
    "Could not parse LLM output: `dear PRIVATE`",
    "could not convert string to float: 'dear PRIVATE'",
    "GenerateReqInput(text='cut short PRIVATE",
    "[SQL: INSERT INTO t VALUES (?)]\n[parameters: ('cut short PRIVATE",
    """(1062, "Duplicate entry 'it's PRIVATE' for key 't.said'")""",
    """(1366, "Incorrect integer value: 'dear PRIVATE' for column 'turn' at row 1")""",
    "Command '['say', 'cut short PRIVATE",
    "Command 'say cut short PRIVATE",
    "Command 'TITLE=PRIVATE say' died with <Signals.SIGKILL: 9>.",
    r"""Command '"C:\My Tools\say.exe" PRIVATE' returned non-zero exit status 1.""",
    "Command '(PosixPath('/bin/say'), 'PRIVATE')' timed out after 3 seconds",
    "Command failed: say PRIVATE\nno voice",
    "Cmd('git') failed due to: exit code(1)\n  cmdline: git commit -m PRIVATE",
    """404, message='Not Found', url="http://127.0.0.1:80/s?q=it's+(a)+PRIVATE&b=PRIVATE\"""",
    "/search?q=a+PRIVATE",
    "Max retries exceeded with url: /search?PRIVATE (Caused by None)",
    "upstream refused http://localhost/prompt/dear%20PRIVATE",
    "Error completing request\nArguments: ('task(a)', 'PRIVATE', 20) {}",
    "*** Arguments: (0, 'PRIVATE') {}",
    'Wanted inputs:\n    [textbox, slider]\nReceived inputs:\n    ["PRIVATE"]',
    'Output components:\n    [textbox, image]\n    Output values returned:\n        ["PRIVATE"]',
    "The value passed to the event handler was: 'PRIVATE' (of type `str`).",
    "Value: 'PRIVATE' (type: <class 'str'>) is not in the list of choices: ['a']",
    "{'node_id': '6', 'current_inputs': {'seed': [1], 'positive': ['PRIVATE']}}",
    '{"extra_info": {"input_name": "seed", "received_value": "PRIVATE"}}',
    "{'prompt': [0, 'a1', {'6': {'class_type': 'CLIPTextEncode', 'string': 'PRIVATE'}}]}",
    "{'type': 'missing', 'loc': ('body',), 'input': Chat(said='PRIVATE')}",
]

UNTOUCHED = [
    "CUDA out of memory. Tried to allocate 34.00 MiB (GPU 0; 6.00 GiB total capacity; 5.07 GiB already allocated)",
    "'model.layers.0.mlp.down_proj.qweight'",
    "mat1 and mat2 shapes cannot be multiplied (77x2048 and 768x320)",
    "expected input[1, 16, 128, 128] to have 4 channels",
    "requires nvidia-cublas-cu12==12.4.5.8",
    "Error while creating shared memory segment /dev/shm/nccl-a1b2c3",
    "See https://pytorch.org/docs/stable/notes/cuda.html",
    "cannot bind 127.0.0.1:7860",
    "pad_token='<pad>' and eos_token_id=2 with max_new_tokens=512",
    "Could not run 'torchvision::nms' or aten::add with c10::Half",
    "`cutlassF@v2.5.7` is not supported",
    "cannot import name 'hf_hub_download_with_a_long_name'",
    "meta-llama/Llama-3.1-8B does not appear to have a file named config.json",
    "the prompt is too long",
    "Could not start the tile host: No cards found",
    "no route to host: connection refused",
    "'prompt' is too long for this model",
    "Checkpoint key 'a.weight' does not match 'b.weight'",
    "Command 'git' not found",
    "Command '['nvidia-smi']' returned non-zero exit status 9.",
    "Command '['where', 'cl']' returned non-zero exit status 1.",
    "Did you mean 'weight'? Set strict=False",
    "100% of the memory is in use at line 3: no room",
]


def event_with(message="", kind="ValueError", frames=(), **fields):
    return Event(source="agent", exceptions=(ExceptionInfo(kind, message, tuple(frames)),), **fields)


@pytest.mark.parametrize(
    "form",
    ["host='{}'", "Host: {}", "Host: {}\nand more", "host: {} port: 22", "hostname={} is down", "host: {}.example x"],
)
@pytest.mark.parametrize("name", ["mybox", "no", "connection"])
def test_any_word_in_the_place_of_a_hosts_name_is_hidden(form, name):
    assert name not in scrub_text(form.format(name))


@pytest.mark.parametrize("name", ["mybox", "nova", "the-box", "anna"])
def test_a_hosts_name_is_hidden_inside_a_sentence(name):
    assert scrub_text(f"Lost the host: {name} is down") == "Lost the host: <host> is down"


@pytest.mark.parametrize(("path", "short"), PATHS.items())
def test_a_path_keeps_only_what_every_machine_shares(path, short):
    assert short_path(path) == short
    assert short_path(short) == short


@pytest.mark.parametrize("template", LEAKS)
def test_private_text_is_removed(template):
    private = "z" + secrets.token_hex(14)
    scrubbed = scrub_text(template.replace("PRIVATE", private))
    assert private not in scrubbed
    assert scrub_text(scrubbed) == scrubbed


@pytest.mark.parametrize(
    ("text", "private"),
    [
        ("Connection closed by peer [10.1.22.3]:4711", "10.1.22.3"),
        ("cannot reach [fe80::1ff:fe23:4567:890a]:80", "fe23"),
        ("device 00:1b:44:11:3a:b7 is down", "44:11"),
        ("got tensor([[ 0.1234, -0.5678]], device='cuda:0')", "1234"),
        ("bad ids [101, 7592, 2088, 2003, 2026, 3595, 25732, 1012, 102]", "7592"),
        ("bad ids [[31337, 4242, 777]]", "4242"),
        ("prompt_token_ids=[101, 7592]", "7592"),
    ],
)
def test_addresses_and_values_are_removed(text, private):
    assert private not in scrub_text(text)


@pytest.mark.parametrize("text", UNTOUCHED)
def test_what_diagnoses_need_is_left_alone(text):
    assert scrub_text(text) == text


def test_a_path_in_a_message_still_names_its_file():
    assert scrub_text(r"cannot open C:\Users\ann\ComfyUI\models\vae\ae.sft: bad") == "cannot open .../vae/ae.sft: bad"


def test_a_sentence_as_a_missing_key_is_taken_for_a_prompt():
    assert scrub(event_with("'tell me about my illness'", "KeyError")).exceptions[0].message == "'<text>'"
    assert "Adapter" in scrub(event_with("'Adapter x is not found'", "KeyError")).exceptions[0].message


def test_a_schemas_instance_that_was_cut_short_is_known_by_its_type():
    assert scrub(event_with("'" + "my words " * 120 + "...", "ValidationError")).exceptions[0].message == "<value>"


def test_every_field_is_scrubbed_and_versions_survive():
    evidence = Evidence(
        model=Model(name="/home/ann/llama"),
        software=Software(release="1.2.3.4"),
        sampling=Sampling(settings={"prompt": "ann's secret", "temperature": 0.5, "max_new_tokens": 8}),
    )
    event = scrub(
        event_with(frames=[Frame("/home/ann/x.py", "f")], evidence=evidence, facets={"model": "/Users/ann/y"})
    )
    assert "ann" not in json.dumps(event.to_dict())
    assert event.evidence.software.release == "1.2.3.4"
    assert event.evidence.sampling.settings == {"max_new_len": 8, "temperature": 0.5}


def test_the_end_of_a_huge_prompt_does_not_survive_clipping():
    message = "x " * 20_000 + "prompt='" + "secret " * 20_000 + "'"
    assert "secret" not in scrub(event_with(message)).exceptions[0].message


def test_an_event_is_held_to_its_limits():
    exception = scrub(event_with("x " * 9000, frames=[Frame("a.py", "f", n) for n in range(900)])).exceptions[0]
    assert (len(exception.message), len(exception.frames), exception.frames[-1].line) == (4000, 100, 899)


@given(
    st.sampled_from(["/home/{}/", "/Users/{}/", "C:\\Users\\{}\\", "c:/users/{}/", "/mnt/data/home/{}/"]),
    st.from_regex(r"q[a-z0-9._-]{2,12}q", fullmatch=True),
    st.lists(st.sampled_from(["models", "ComfyUI", "src", ".cache", "my files", "site-packages"]), max_size=4),
    st.sampled_from(["", "cannot open ", "path='", "("]),
)
def test_no_home_folder_names_its_user(home, user, folders, before):
    path = home.format(user) + home[-1].join([*folders, "file.py"])
    event = scrub(event_with(before + path, frames=[Frame(path, "f")]))
    assert user not in json.dumps(event.to_dict()["exceptions"])


@settings(derandomize=True, max_examples=300, deadline=None)
@given(
    st.sampled_from([template for template in LEAKS if "<text>" in scrub_text(template)]),
    st.text("az09 '\"\\()[]{}.,:?=%", max_size=12),
)
def test_scrubbing_twice_changes_nothing(template, words):
    scrubbed = scrub_text(template.replace("PRIVATE", words))
    assert scrub_text(scrubbed) == scrubbed


@given(st.lists(st.sampled_from([*LEAKS, *UNTOUCHED, *PATHS]) | st.text(st.characters(), max_size=20), max_size=4))
def test_any_text_comes_out_storable(parts):
    event = scrub(event_with(" ".join(parts), frames=[Frame(part, part) for part in parts]))
    assert b"\\u0000" not in json.dumps(event.to_dict(), ensure_ascii=False).encode()
