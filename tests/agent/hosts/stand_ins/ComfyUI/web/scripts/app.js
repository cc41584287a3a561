window.LGraphBadge = class {
  constructor({ text }) {
    this.text = text;
  }
};
const node = { title: "The first node", badges: [], setDirtyCanvas() {} };

export const app = {
  graph: { getNodeById: (id) => (id === "1" ? node : null) },
  registerExtension: (extension) => extension.setup(),
  extensionManager: {
    registerSidebarTab(tab) {
      app.openTab = () => void tab.render(document.getElementById("side"));
    },
  },
};
