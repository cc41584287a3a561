export const api = Object.assign(new EventTarget(), {
  fetchApi: (route, options) => fetch(route, options),
  async queuePrompt(graph) {
    const [message] = await (await fetch("/prompt", { method: "POST", body: JSON.stringify(graph) })).json();
    if (message?.details) throw { response: { error: message } };
    api.dispatchEvent(new CustomEvent(message ? "execution_error" : "execution_success", { detail: message }));
  },
});
