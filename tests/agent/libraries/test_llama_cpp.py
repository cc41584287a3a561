"""llama-cpp-python gets phases, counts and llama.cpp's own reason for a failure.

These run the real one, which `make test` installs from conda-forge in a Python of its own.
"""

import json
import secrets
from pathlib import Path

import pytest

PYTHON = Path(__file__).parents[3] / ".venv/llama-cpp/bin/python"
pytestmark = pytest.mark.skipif(not PYTHON.exists(), reason="needs `make .venv/llama-cpp/stamp`, which uses micromamba")


def write_gguf(path, architecture):
    import gguf
    import numpy

    writer = gguf.GGUFWriter(path, architecture)
    tokens = [b"<unk>", b"<s>", b"</s>", *(b"<0x%02X>" % byte for byte in range(256))]
    writer.add_tokenizer_model("llama")
    writer.add_token_list(tokens)
    writer.add_token_types([2, 3, 3] + [6] * 256)
    writer.add_context_length(512)
    writer.add_embedding_length(32)
    writer.add_feed_forward_length(32)
    writer.add_block_count(1)
    writer.add_head_count(1)
    writer.add_layer_norm_rms_eps(1e-5)
    squares = ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down")
    shapes = {"token_embd": (len(tokens), 32), "output_norm": 32, "blk.0.attn_norm": 32, "blk.0.ffn_norm": 32}
    for name, shape in (shapes | {f"blk.0.{name}": (32, 32) for name in squares}).items():
        writer.add_tensor(f"{name}.weight", numpy.random.default_rng(0).random(shape, numpy.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@pytest.fixture(autouse=True)
def models(tmp_path):
    for file, architecture in (("tiny.Q8_0.gguf", "llama"), ("future.Q4_K_M.gguf", "hovercraft")):
        write_gguf(tmp_path / file, architecture)


@pytest.fixture
def run(hosts):
    return lambda source: hosts.cli("run", "--", PYTHON, hosts.script(source))


@pytest.mark.parametrize("verbose", [True, False])
def test_a_failed_load_carries_the_reason_that_llama_cpp_logged(verbose, hosts, run):
    done = run(f"""
        import tensortriage
        tensortriage.init(quiet=True)
        from llama_cpp import Llama
        try:
            Llama("future.Q4_K_M.gguf", verbose={verbose})
        except ValueError:
            Llama("tiny.Q8_0.gguf", verbose={verbose})
            raise
    """)
    event = hosts.only_event()
    assert "unknown model architecture: 'hovercraft'" in event["native_lines"][0]
    assert "hovercraft" in json.dumps(event["diagnoses"][0])
    assert event["facets"].items() >= {"phase": "load", "format": "gguf", "quant": "Q4_K_M"}.items()
    assert ("llama_model_load: error loading model" in done.stderr) == verbose


def test_completions_count_once_whether_streamed_or_stopped_early(hosts, run, collector):
    prompt = secrets.token_hex()
    run(f"""
        import tensortriage
        from llama_cpp import Llama
        tensortriage.init({collector.dsn!r}, consent=True, usage=True)
        model = Llama(model_path="tiny.Q8_0.gguf", verbose=False)
        assert model("hello", max_tokens=3)["choices"]
        assert list(model("hello", max_tokens=3, stream=True))
        next(model.generate([1, 70]))
        try:
            model({prompt!r} * 20, max_tokens=7, temperature=0.5)
        except ValueError:
            tensortriage.capture_exception()
        assert tensortriage.flush(60)
    """)
    event = hosts.only_event()
    assert event["evidence"]["sampling"]["settings"].items() >= {"max_new_len": 7, "temperature": 0.5}.items()
    assert "native_lines" not in event
    assert prompt not in collector.text
    rows = [row for kind, item in collector.items if kind != "event" for row in item["counts"]]
    counted = {(row["phase"], row["loader"], row["format"], row["succeeded"], row.get("failed", 0)) for row in rows}
    assert counted == {("load", "llama.cpp", "gguf", 1, 0), ("generate", "llama.cpp", "gguf", 3, 1)}


def test_each_failure_of_one_process_has_its_own_cause(hosts, run, tmp_path):
    whole, rule = (tmp_path / "tiny.Q8_0.gguf").read_bytes(), f"r{secrets.token_hex()}"
    (tmp_path / "cut.gguf").write_bytes(whole[:-1000])
    run(f"""
        import resource, traceback
        from llama_cpp import Llama, LlamaGrammar
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        for file, options in (("cut.gguf", {{}}), ("tiny.Q8_0.gguf", {{"type_v": 8, "flash_attn": False}})):
            try:
                Llama(file, verbose=False, **options)
            except ValueError:
                traceback.print_exc()
        Llama("tiny.Q8_0.gguf", verbose=False)("hello", grammar=LlamaGrammar.from_string("root ::= {rule}"))
    """)
    assert [event["facets"]["cause"] for event in hosts.events()] == [
        "gguf-load-failed/bad-file",
        "gguf-load-failed/cache-needs-flash-attention",
        "native-crash/grammar-not-parsed",
    ]
    assert hosts.events()[-1]["native_lines"] == ["llama_grammar_init_impl: failed to parse grammar"]
    assert rule not in json.dumps(hosts.events())
