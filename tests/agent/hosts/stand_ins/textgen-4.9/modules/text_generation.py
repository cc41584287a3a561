from modules import callbacks, shared
from modules.logging_colors import logger


def generate_reply(question, state):
    if "signal" in state:
        shared.model.encode(state["signal"])
    generate = generate_reply_HF if shared.args.loader == "Transformers" else generate_reply_custom
    return list(generate(question, question, state))


def generate_reply_HF(question, original_question, state):
    def sample():
        if state.get("stop"):
            raise callbacks.StopNowException
        if state["temperature"] < 1e-30:
            raise RuntimeError("probability tensor contains either `inf`, `nan` or element < 0")

    yield callbacks.stream(sample)


def generate_reply_custom(question, original_question, state):
    try:
        yield shared.model.generate(question)
    except Exception:  # noqa: BLE001
        logger.exception("Generating failed")
