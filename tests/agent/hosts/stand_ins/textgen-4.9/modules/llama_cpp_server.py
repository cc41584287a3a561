import os
import subprocess
import sys
import threading

_SERVER = """
import os, sys
if "new" in sys.argv[1]:
    sys.exit("llama_model_load: error loading model: unknown model architecture: 'qwen9'")
print("ready", flush=True)
print("prompt:", input(), file=sys.stderr)
print("GGML_ASSERT(n_tokens_all <= cparams.n_batch) failed", file=sys.stderr, flush=True)
os.kill(os.getpid(), 9)
"""


class RequestException(OSError):
    pass


class LlamaServer:
    def __init__(self, name):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        self.process = subprocess.Popen([sys.executable, "-I", "-c", _SERVER, name], bufsize=0, **pipes)
        threading.Thread(target=filter_stderr_with_progress, args=(self.process.stderr,)).start()
        if not self.process.stdout.readline():
            raise RuntimeError(f"Server process terminated unexpectedly with exit code: {self.process.wait()}")

    def encode(self, signal):
        self.process.send_signal(signal)
        self.process.wait()
        raise RequestException("Max retries exceeded")

    def generate(self, prompt):
        if self.process.poll() is None:
            self.process.stdin.write(f"{prompt}\n".encode())
            self.process.wait()
        raise RequestException("Response ended prematurely")


def filter_stderr_with_progress(stream):
    while chunk := stream.read(4096):
        os.write(2, chunk)
    stream.close()
