"""Pastes in the order of their coming, and the group that each belongs in, by the place of its first event."""

from tensortriage_core.logs import read_log

NAMED = "AttributeError: 'Qwen2Tokenizer' object has no attribute 'all_special_tokens_extended'"
CPU_ONLY = "AssertionError: Torch not compiled with CUDA enabled"
ABSENT = "ModuleNotFoundError: No module named 'insightface'"
STOCK = "AttributeError: 'NoneType' object has no attribute 'shape'"
UNKNOWN = "error loading model: unknown model architecture: '{}'"
DEBUGGED = "#0  0x00007077fc8ae277 in abort ()\n#1  0x00007077fcc75c77 in llama_grammar_accept (){}"
CACHE, CHAT, LAZY = "vllm/tokenizer.py:cache", "sglang/chat.py:prepare", "torch/cuda/__init__.py:_lazy_init"


def pasted(line, *frames):
    lines = ('  File "/env/site-packages/{}", line 7, in {}\n'.format(*frame.split(":")) for frame in frames)
    return read_log("".join(lines) + line)[0]


CASES = {
    "after its group": ([(NAMED, CACHE), (NAMED,)], [0, 0]),
    "before its group": ([(NAMED,), (NAMED, CACHE), (NAMED,)], [0, 0, 0]),
    "with only plumbing": ([(CPU_ONLY, "comfy/model_management.py:get_torch_device", LAZY), (CPU_ONLY, LAZY)], [0, 0]),
    "with no type": (
        [(NAMED, CACHE), (f"Error occurred when executing Loader:\n\n{NAMED.partition(': ')[2]}",)],
        [0, 0],
    ),
    "a missing module": ([(ABSENT, CACHE), (ABSENT,)], [0, 0]),
    "behind another layer's words": (
        [(f"Error: llama runner process has terminated: {UNKNOWN.format('mllama')}",), (UNKNOWN.format("mllama"),)],
        [0, 0],
    ),
    "another reason": ([(UNKNOWN.format("mllama"),), (UNKNOWN.format("gemma3"),)], [0, 1]),
    "two groups have it": ([(NAMED, CACHE), (NAMED,), (NAMED, CHAT), (NAMED,), (NAMED,)], [0, 0, 2, 3, 3]),
    "no bridge between stacks": ([(NAMED,), (NAMED, CACHE), (NAMED, CHAT)], [0, 0, 2]),
    "a debugger's two ways": (
        [(DEBUGGED.format(where),) for where in (" from /opt/libllama.so.0", " at src/grammar.cpp:12", "")],
        [0, 0, 0],
    ),
    "a stock message": ([(STOCK, CACHE), (STOCK,)], [0, 1]),
}


def events_of(case):
    return [pasted(*paste) for paste in CASES[case][0]]
