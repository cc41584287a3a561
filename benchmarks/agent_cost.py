"""What the agent costs its host, beside sentry-sdk in the same run. Every figure but the exit's is CPU time.

    python benchmarks/agent_cost.py [--base-python PATH] [--only start|exit|loop|idle|generate|capture]

`--base-python` is an interpreter with the base install alone. sentry-sdk imports the frameworks that it finds, so in a
development environment its start is several times slower than it is there. `generate` downloads distilgpt2.
"""

import argparse
import functools
import json
import operator
import os
import resource
import socket
import statistics
import subprocess
import sys
import tempfile
import time

DSN = "http://key@127.0.0.1:9/1"  # Nothing is sent: the agent has no consent, and sentry-sdk's transport is replaced.
STARTS = {
    "python": "pass",
    "tensortriage": f"import tensortriage; tensortriage.init({DSN!r}, 'host', '1.0')",
    "sentry-sdk": f"import sentry_sdk; sentry_sdk.init({DSN!r}, release='1.0')",
}
STARTS_EACH = 61
PAIRS = 40
REPLIES = 10


def row(measure, ours, theirs="", target=""):
    print(f"| {measure} | {ours} | {theirs} | {target} |", flush=True)


def child_cpu_s(command, environment):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, env=environment, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def start(python, environment):
    """A whole process, exit included, less an empty one."""
    times = {name: [] for name in STARTS}
    environment["XDG_STATE_HOME"] = environment.pop("TENSORTRIAGE_HOME")  # It finds its home as it does for users.
    for _ in range(STARTS_EACH):
        for name, source in STARTS.items():
            times[name].append(child_cpu_s([python, "-c", source], environment))
    empty, ours, theirs = (statistics.median(values) * 1000 for values in times.values())
    ours, theirs = ours - empty, theirs - empty
    row("`import` and `init()`", f"{ours:.0f} ms ({ours / theirs:.2f} of theirs)", f"{theirs:.0f} ms", "0.25 of theirs")


def exit_delay(python, environment):
    """Wall time: a process that fails, with a collector that never answers, less one that has nowhere to send."""
    with socket.create_server(("127.0.0.1", 0)) as silent:
        dsn, times = f"http://key@127.0.0.1:{silent.getsockname()[1]}/1", []
        for consent in "001":  # The first warms the caches.
            source = f"import tensortriage; tensortriage.init({dsn!r}); 1 / 0"
            started = time.monotonic()
            chosen = environment | {"TENSORTRIAGE_CONSENT": consent}
            subprocess.run([python, "-c", source], env=chosen, stderr=subprocess.DEVNULL)
            times.append(time.monotonic() - started)
    row("Exit with a dead collector", f"{times[2] - times[1]:.1f} s later", target="2 s")


LOOP = """
import logging, random, sys, time
logging.getLogger().addHandler(logging.NullHandler())
{start}
def fail(depth, words):
    if depth:
        fail(depth - 1, words)
    raise ValueError(f"Cannot read {{words}}")
def loop(count, words):
    started = time.process_time()
    for _ in range(count):
        try:
            fail(20, words())
        except ValueError:
            logging.exception("failed")
    return (time.process_time() - started) / count * 1000
words = (lambda: "one") if sys.argv[1] == "same" else (lambda: "".join(random.choices("ghijklmnop", k=12)))
loop({warm_up}, words)
print(loop({count}, words))
"""


def loops(python, environment):
    """A host that logs errors from 22 frames down as fast as it can, less the same host with no tool."""

    def cost_ms(tool, kind, count, **variables):
        start = STARTS[tool]
        if tool == "sentry-sdk":
            start = (
                "import sentry_sdk.integrations.logging as it, sentry_sdk\n"
                "logged = it.LoggingIntegration(event_level=40)\n"
                f"sentry_sdk.init({DSN!r}, integrations=[logged], before_send=lambda *_: None)"
            )
        source = LOOP.format(start=start, warm_up=20 if kind == "same" else 1, count=count)
        with tempfile.TemporaryDirectory() as home:
            chosen = environment | {"TENSORTRIAGE_HOME": home, "TENSORTRIAGE_QUIET": "1"} | variables
            return float(subprocess.check_output([python, "-c", source, kind], env=chosen))

    for label, kind, variables, target in (
        ("One logged error, repeated", "same", {}, "0.2 ms"),
        ("The same, with a home that cannot be written", "same", {"TENSORTRIAGE_HOME": f"{os.devnull}/x"}, "0.2 ms"),
        ("20,000 different logged errors, each", "different", {}, ""),
    ):
        bare = cost_ms("python", kind, 20_000)
        ours, theirs = cost_ms("tensortriage", kind, 20_000, **variables), cost_ms("sentry-sdk", kind, 200)
        row(label, f"{ours - bare:.2f} ms", f"{theirs - bare:.1f} ms", target)


def idle():
    import torch  # noqa: F401 - the sampler does more once the host has it

    import tensortriage

    tensortriage.init()
    time.sleep(10)  # until memory has stood still
    cpu_s, wall_s = time.process_time(), time.monotonic()
    time.sleep(20)
    share = (time.process_time() - cpu_s) / (time.monotonic() - wall_s)
    row("Healthy host", f"{share:.2%} of one core", target="under 0.5%")


def generate():
    """Whole replies differ by more than the target. So the forward passes, which run none of our code, are left out."""
    import torch
    from transformers import AutoModelForCausalLM

    import tensortriage

    torch.set_num_threads(1)
    model = AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2").eval()
    ids = torch.arange(1, 33)[None]
    settings = {"do_sample": True, "top_k": 40, "min_new_tokens": 32, "max_new_tokens": 32, "pad_token_id": 0}
    marks, forward = [], model.forward

    @functools.wraps(forward)
    def timed_forward(*args, **kwargs):
        marks.append(time.thread_time())
        output = forward(*args, **kwargs)
        marks.append(time.thread_time())
        return output

    def reply():
        """This thread's time before, between and after the forward passes, as shares of the whole reply."""
        marks[:] = [time.thread_time()]
        with tensortriage.generating(model, settings):  # It does nothing while no agent runs.
            model.generate(ids, attention_mask=torch.ones_like(ids), **settings)
        marks.append(time.thread_time())
        return [(end - start) / (marks[-1] - marks[0]) for start, end in zip(marks[::2], marks[1::2], strict=True)]

    def watched_reply():
        tensortriage.init()
        gaps = reply()
        tensortriage.shutdown()
        return gaps

    model.forward, added = timed_forward, []
    for turn in range(PAIRS + 1):
        gaps = {it: it() for it in ((reply, watched_reply) if turn % 2 else (watched_reply, reply))}
        added.append(map(operator.sub, gaps[watched_reply], gaps[reply]))
    in_host = sum(map(statistics.median, zip(*added[1:], strict=True))) / (1 - sum(gaps[reply]))

    tensortriage.init()
    reply()
    time.sleep(2)  # The first success saves a snapshot of the install, which snapshot_cost.py measures.
    total_s, main_s, wall_s = time.process_time(), time.thread_time(), time.monotonic()
    for _ in range(REPLIES):
        reply()
    # The thread wakes by the clock, so on a busy machine it would be charged for the time that the host waited.
    in_thread = (time.process_time() - total_s - (time.thread_time() - main_s)) / (time.monotonic() - wall_s)
    tensortriage.shutdown()
    row("`generate()` in `generating()`", f"{in_host + in_thread:+.2%} (its thread {in_thread:.2%})", "", "under 0.5%")


def meta_model(shape):
    import torch
    from transformers import LlamaConfig, LlamaForCausalLM

    def projection():
        module = torch.nn.Module()  # A `Linear` takes ten times as long to build.
        module.weight = torch.nn.Parameter(torch.empty(2048, 8192, device="meta"))
        return module

    config = LlamaConfig(
        hidden_size=8192, intermediate_size=28672, num_hidden_layers=80, num_attention_heads=64, num_key_value_heads=8
    )
    with torch.device("meta"):
        model = LlamaForCausalLM(config)
    for layer in model.model.layers if shape == "moe" else ():
        layer.mlp = torch.nn.ModuleList(torch.nn.ModuleList(projection() for _ in range(3)) for _ in range(375))
    return model


def capture_in_this_process(tool, shape):
    """Prints the time of the first capture, which imports the rest of the tool, and the median of the next."""
    sizes = []
    if tool == "tensortriage":
        import tensortriage

        tensortriage.init(DSN, quiet=True)

        def report(error):
            event = tensortriage.capture_exception(error)
            assert event.diagnoses
            sizes.append(len(json.dumps(event.to_dict())))
    else:
        import sentry_sdk

        class Measuring(sentry_sdk.transport.Transport):
            def capture_envelope(self, envelope):
                sizes.append(len(envelope.serialize()))

        sentry_sdk.init(DSN, release="1.0", transport=Measuring, auto_enabling_integrations=False)
        report = sentry_sdk.capture_exception

    model, times = meta_model(shape), []
    for _ in range(6):  # fewer than make a crash loop
        try:
            model.to("cpu")
        except NotImplementedError as error:
            started = time.process_time()
            report(error)
            times.append(time.process_time() - started)
    assert len(sizes) == len(times)
    print(json.dumps([times[0] * 1000, statistics.median(times[1:]) * 1000, max(sizes), len(model.state_dict())]))


def capture(environment):
    def measure(tool, shape):
        with tempfile.TemporaryDirectory() as home:
            command = [sys.executable, __file__, "--capture", tool, shape]
            return json.loads(subprocess.check_output(command, env=environment | {"TENSORTRIAGE_HOME": home}))

    for shape, label, runs, target in (("dense", "70B-shaped", 3, "faster"), ("moe", "mixture of experts", 1, "1 s")):
        ours, theirs = (
            list(map(statistics.median, zip(*(measure(tool, shape) for _ in range(runs)), strict=True)))
            for tool in ("tensortriage", "sentry-sdk")
        )
        row(f"First capture, {label}, {ours[3]:,} tensors", f"{ours[0]:.0f} ms", f"{theirs[0]:.0f} ms", target)
        row("Later captures", f"{ours[1]:.0f} ms", f"{theirs[1]:.0f} ms", target)
        row("Its event", f"{ours[2] / 1000:.1f} KB", f"{theirs[2] / 1000:.1f} KB", "32 KB")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--base-python", default=sys.executable)
    parser.add_argument("--only", choices=["start", "exit", "loop", "idle", "generate", "capture"])
    parser.add_argument("--capture", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.capture:
        capture_in_this_process(*arguments.capture)
        return
    with tempfile.TemporaryDirectory() as home:
        os.environ.update(TENSORTRIAGE_HOME=home, TENSORTRIAGE_CONSENT="0", SENTRY_AGENT_HINTS="0")
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # pip compiles what it installs, but not an editable install
        parts = {
            "start": lambda: start(arguments.base_python, dict(os.environ)),
            "exit": lambda: exit_delay(arguments.base_python, dict(os.environ)),
            "loop": lambda: loops(arguments.base_python, dict(os.environ)),
            "capture": lambda: capture(dict(os.environ)),
            "generate": generate,
            "idle": idle,
        }
        row("", "tensortriage", "sentry-sdk", "Target")
        row("---", "---", "---", "---")
        for name, part in parts.items():
            if arguments.only in (None, name):
                part()


if __name__ == "__main__":
    main()
