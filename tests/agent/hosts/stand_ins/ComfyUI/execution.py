import asyncio
import logging
import traceback

import nodes


class Graph(dict):
    get_node, has_node = dict.__getitem__, dict.__contains__


async def get_output_data(prompt_id, unique_id, obj, input_data_all):
    return obj.run(**{name: values[0] for name, values in input_data_all.items()})


async def execute(dynprompt, unique_id, outputs):
    class_type, inputs = dynprompt[unique_id]["class_type"], dynprompt[unique_id]["inputs"]
    class_def = nodes.NODE_CLASS_MAPPINGS[class_type]
    values = {name: [outputs[value[0]] if isinstance(value, list) else value] for name, value in inputs.items()}
    try:
        outputs[unique_id] = await get_output_data("id", unique_id, class_def(), values)
    except nodes.InterruptProcessingException as error:
        return {}, error
    except Exception as error:  # noqa: BLE001
        inputs = list(inputs)  # ComfyUI reuses this name too.
        logging.error(f"It failed: {error}")
        logging.error(traceback.format_exc())
        nodes.loaded.clear()
        return {"node_id": unique_id, "exception_message": f"{error}\n"}, error
    return None


async def validate_prompt(prompt_id, prompt):
    for node_id, node in prompt.items():
        if node.get("class_type") not in nodes.NODE_CLASS_MAPPINGS:
            return False, {"message": "A node does not exist.", "details": f"Node ID '#{node_id}'"}
    return bool(prompt), {"message": "Prompt has no outputs", "details": ""}


async def post_prompt(json_data):
    return await validate_prompt("id", json_data.get("prompt", json_data))


class PromptExecutor:
    def __init__(self):
        self.messages = []

    def queue(self, graph):
        is_valid, refusal = asyncio.run(post_prompt(graph))
        self.execute(graph) if is_valid else self.messages.append(refusal)

    def execute(self, graph):
        outputs, self.success = {}, False
        for node in graph:
            if failure := asyncio.run(execute(Graph(graph), node, outputs)):
                return self.handle_execution_error("id", graph, *failure)
        self.success = True
        return None

    def handle_execution_error(self, prompt_id, prompt, error, ex):
        self.add_message("execution_error" if error else "execution_interrupted", dict(error), broadcast=False)

    def add_message(self, event, data, broadcast):
        self.messages.append(dict(data))
