"""Mistakes in scripts, made for real. benchmarks/script_mistakes has many more."""

import json
import secrets

import pytest

import tensortriage
from tensortriage_core.fixes import builtin_catalogue
from tensortriage_core.knowledge import knowledge

pytestmark = pytest.mark.torch

DDP = """with one_rank():
    model = torch.nn.parallel.DistributedDataParallel(bert())
    for _ in range(2): model(ids()).last_hidden_state.sum().backward()"""
METRIC = """scored = trainer(bert("ForSequenceClassification"), rows(), compute_metrics=lambda it: {})
scored.evaluate(rows(labels=1))"""
PREFIX = """config = peft.PrefixTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=2)
peft.get_peft_model(llama(), config).merge_and_unload()"""
SDXL_UNET = """sizes = {"addition_time_embed_dim": 2, "projection_class_embeddings_input_dim": 8}
model = unet(addition_embed_type="text_time", **sizes)
model(torch.zeros(1, 4, 8, 8), 1, torch.zeros(1, 4, 16))"""
PART = "diffusers.StableDiffusionPipeline.from_pretrained(saved(stable_diffusion(), 'sd'), vae='sd/vae')"

TOLD = [
    ("bert()(ids(40))", "position-table", "40 tokens; this model takes 32"),
    ("roberta()(ids(33))", "position-table", "33 tokens; this model takes 32"),
    ("gpt2().generate(ids(30), max_new_tokens=9)", "position-table", "lower `max_new_tokens`"),
    ("llama()(ids(value=70))", "token-out-of-range", "has 64 tokens. The id is 70."),
    ("bert('ForSequenceClassification')(ids(), labels=torch.tensor([4]))", "label-range", "2 outputs. The label is 4"),
    ("saved(llama(), 'runs/tuned'); transformers.AutoModel.from_pretrained('./runs/tund')", "folder", "`runs/tuned`"),
    ("transformers.AutoTokenizer.from_pretrained(saved(llama(), 'm'))", "wrong-folder", "save it there too"),
    ("transformers.TrainingArguments('out', evaluation_strategy='no')", "renamed-keyword", "`eval_strategy=`"),
    ("llama().generate(ids(), temprature=1.0)", "keyword", "Spell it `temperature`"),
    ("lora(gpt2())", "lora-targets", '"c_attn"'),
    ("tokenizer()(['w1', 'w1 w2 w3'], return_tensors='pt')", "ragged", "from 1 to 3"),
    ("tokenizer(pad_token=None)(['w1'], padding=True)", "no-pad-token", "tokenizer.eos_token"),
    ("m = lora().requires_grad_(False); m(ids(), labels=ids()).loss.backward()", "no-gradient", "0 require"),
    (DDP, "unused-parameters", "`pooler.dense.weight` and `pooler.dense.bias`"),
    ("vit()(picture())", "argument-type", "`pixel_values` takes `Tensor`"),
    ("bert()(ids()[0])", "dimensions", "the shape [4]"),
    ("bert()(ids()).logits", "no-head", "in place of `AutoModel`"),
    ("stable_diffusion().load_lora_weights(unet_lora(width=32))", "mismatch/adapter", "another base model"),
    ("bert('ForSequenceClassification')(ids(), labels=torch.ones(1, 3))", "label-count", "`num_labels=3`"),
    ("bert()(ids()).pooler_output.sum().item().backward()", "wrong-object", "on the loss tensor itself"),
    ("trainer(llama(), rows()).train(epochs=3)", "keyword", "Give `num_train_epochs` to `TrainingArguments`"),
    (METRIC.format("it.predictions == it.label_ids"), "scores-for-classes", "argmax(-1)"),
    (PART, "argument-type", "`vae=AutoencoderKL.from_pretrained(path)`"),
    ("trainer(llama(), rows(), data_collator=tokenizer()).train()", "unfit-part", "`DataCollatorWithPadding"),
    ("draw(stable_diffusion(scheduler=diffusers.FlowMatchEulerDiscreteScheduler()))", "unfit-part", "compatibles"),
    ("draw(stable_diffusion(unet=unet(in_channels=9)))", "pipeline-class", "`StableDiffusionInpaintPipeline`"),
    ("trainer(bert('ForMaskedLM'), rows()).predict(rows()).argmax(-1)", "model-output", "first: `predictions`"),
    ("trainer(llama(), rows()).train(saved(llama(), 'final'))", "no-checkpoint", "the weights alone"),
    ("draw(ip_adapter_image=picture())", "absent-part", "`pipe.load_ip_adapter(...)`"),
    ("draw(stable_diffusion(text_encoder=None))", "absent-part", "Pass `text_encoder=`"),
    ('draw(stable_diffusion("Img2ImgPipeline"), image=picture().convert("L"))', "layer-input", '.convert("RGB")'),
    ("draw(stable_diffusion(unet=unet(cross_attention_dim=32)))", "unfit-part", "takes a size of 32, and was given 16"),
    ("bert()(ids()).pooler_output.argmax().float().backward()", "no-gradient", "`argmax`"),
    ("m = bert(); m.load_state_dict({'epoch': 1, 'model': m.state_dict()})", "nested", "`model.load_state_dict(check"),
    ("trainer(llama(), rows(tag=1), data_collator=lambda it: it[0]['tag']).train()", "dataset", "It is `tag`"),
    ("trainer(llama(), {'input_ids': [[5]] * 4}).train()", "dataset", "a slice gives a dict"),
    ("tokenizer()([['w1', 'w2', 'w3']])", "text", "`is_split_into_words=True`"),
    ("llama().disable_adapter()", "not-peft", "a plain model"),
    (SDXL_UNET, "missing-argument", "without `added_cond_kwargs`"),
    ("llama()(ids()).past_key_values[0]", "wrong-object", "`cache.layers[index].keys`"),
    ("_, pooled = bert()(ids()); torch.nn.Dropout()(pooled)", "wrong-object", "the names of its fields"),
    ("trainer(bert('ForMaskedLM'), rows()).predict(rows()).metric", "name", "Spell it `metrics`"),
    ("draw(prompt=None, prompt_embeds=torch.ones(1, 7, 8), guidance_scale=1)", "layer-input", "Make `prompt_embeds`"),
    (PREFIX, "not-peft", "train a LoRA instead"),
    ("mask = ids(3); out = bert()(mask); out.last_hidden_state * mask", "unaligned", "The shorter is `mask`"),
    ("draw(height=20, width=16)", "refused-argument", "about `height` and `width`"),
]


@pytest.fixture
def fail(init, tmp_path, monkeypatch, capsys):
    """Runs a script that must fail, and gives its event and what the console said."""
    from tests.support import script_parts

    monkeypatch.chdir(tmp_path)
    init(model_names=False)

    def run(code, path="script.py", **names):
        script = tmp_path / path
        script.parent.mkdir(parents=True, exist_ok=True)
        script.write_text(code)
        with pytest.raises(Exception) as caught:  # noqa: PT011
            exec(compile(code, str(script), "exec"), vars(script_parts) | names)
        event = tensortriage.capture_exception(caught.value.with_traceback(caught.tb.tb_next))
        tensortriage.flush()
        return event, " ".join(capsys.readouterr().err.split())

    return run


@pytest.mark.parametrize(("code", "cause", "words"), TOLD)
def test_a_mistake_is_told_with_what_the_frames_held(fail, code, cause, words):
    event, console = fail(code)
    assert [it.id.endswith(cause) for it in event.diagnoses] == [True]
    assert words in console


@pytest.mark.parametrize("code", ["llama(); {}['choices']", "llama(); [].nope", "ids().view(3, 3)", "torch.zeroes(1)"])
def test_an_ordinary_bug_is_no_mistake(fail, code):
    event, _ = fail(code)
    assert (event.evidence.mistake, event.diagnoses) == (None, ())


def test_a_metric_that_fails_on_other_shapes_is_not_told_to_take_classes(fail):
    event, _ = fail(METRIC.format("it.predictions[:3, 0] == it.label_ids"))
    assert event.evidence.mistake is None


def test_the_user_of_a_plug_in_is_not_told_to_mend_its_code(fail):
    event, _ = fail("bert()(ids()[0])", "ComfyUI/custom_nodes/pack/nodes.py")
    assert event.evidence.mistake is None


@pytest.mark.parametrize(
    ("code", "is_printed"),
    [
        ("transformers.AutoModel.from_pretrained('./runs/' + word)", True),
        ("peft.LoraConfig(**{word: 1})", True),
        ("lora(target_modules=[word])", True),
        ("transformers.DataCollatorWithPadding(tokenizer())(rows(**{word: word}))", True),
        ("draw(prompt=[word, word], negative_prompt=[word])", False),
    ],
)
def test_the_scripts_own_words_stay_out_of_the_event_and_a_prompt_out_of_the_diagnosis(fail, code, is_printed):
    word = "zebra" + "".join(secrets.choice("ghijklmnop") for _ in range(12))
    event, console = fail(code, word=word)
    assert event.evidence.mistake
    assert word not in json.dumps(event.to_dict())
    assert (word in console) == is_printed


def test_every_stated_mistake_has_its_advice():
    (family,) = (it for it in builtin_catalogue().fixes if it.id == "script-mistake")
    advised = {cause.when[0].removeprefix("mistake.kind = ") for cause in family.cause}
    assert {rule["kind"] for rule in knowledge("mistakes")["stated"]} <= advised
